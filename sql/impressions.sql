-- One row for each impression. The token joins what was shown and where with the unit separator,
-- and is null without a campaign. The value is 1 for a click.
SELECT
    user_id,
    DATEDIFF(CAST(ts AS DATE), DATE '1970-01-01') AS day,
    CASE WHEN campaign_id IS NOT NULL THEN
        CONCAT_WS(
            CHR(31), campaign_id, COALESCE(ad, ''), COALESCE(publisher, ''), COALESCE(arm, ''), COALESCE(method, '')
        )
    END AS f0,
    CASE WHEN LOWER(click) IN ('true', 't', 'yes', 'y') OR TRY_CAST(click AS DOUBLE) > 0 THEN 1 ELSE 0 END AS value
FROM input_rows
