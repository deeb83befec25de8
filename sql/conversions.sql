-- One row for each conversion, with the campaign as its only token.
-- A refund must not cancel what the same user paid on another row, so values stop at zero.
SELECT
    user_id,
    DATEDIFF(CAST(ts AS DATE), DATE '1970-01-01') AS day,
    campaign_id AS f0,
    CASE WHEN value > 0 THEN value ELSE 0 END AS value
FROM input_rows
