"""DuckDB expressions that turn a column of any type into text or a number."""

BLANKS = "' ' || chr(9) || chr(10) || chr(13) || chr(160) || chr(12288) || chr(65279)"
INTEGERS = {sign + size + "int" for sign in ("", "u") for size in ("tiny", "small", "big", "huge")} | {
    "integer",
    "uinteger",
}
NESTED = {"list", "array", "struct", "map", "union"}
REFUSAL = "lookalike refuses: "
"""Marks the message of an error raised from inside a query."""

_EXACT_BELOW = {"float": 2**24, "double": 2**53}


def literal(value: str) -> str:
    return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def refuse(column: str, value: str, reason: str) -> str:
    """Stops the query with a message that quotes the value."""
    start, end = literal(f"{REFUSAL}column {column!r} holds "), literal(f", {reason}")
    return f"error({start} || left(CAST({value} AS VARCHAR), 60) || {end})"


def as_text(value: str, kind: str, column: str) -> str:
    """Trimmed text, NULL when empty. 123, 123.0 and '123.0' all give '123'."""
    if kind in INTEGERS:
        return f"CAST({value} AS VARCHAR)"
    if kind in _EXACT_BELOW:
        lost = refuse(column, value, "a number too long for its type to keep every digit. Export it as text.")
        return f"""CASE WHEN NOT isfinite({value}) THEN NULL
            WHEN abs({value}) >= {_EXACT_BELOW[kind]} THEN {lost}
            WHEN {value} = floor({value}) THEN CAST(CAST({value} AS BIGINT) AS VARCHAR)
            ELSE CAST({value} AS VARCHAR) END"""
    if kind == "decimal":
        return rf"regexp_replace(CAST({value} AS VARCHAR), '\.0+$|(\.\d*[1-9])0+$', '\1')"
    text = value if kind == "varchar" else f"CAST({value} AS VARCHAR)"
    # Nearly every value is clean, and the guard costs far less than trimming does.
    untidy = f"{text} < '!' OR suffix({text}, ' ') OR ({text} < ':' AND suffix({text}, '.0'))"
    return f"CASE WHEN {untidy} THEN {_tidied(text)} ELSE {text} END"


def _tidied(text: str) -> str:
    return rf"nullif(regexp_replace(trim({text}, {BLANKS}), '^(0|-?[1-9]\d*)\.0+$', '\1'), '')"


def as_typed_in(text: str, column: str, is_user: bool) -> str:
    """Like `as_text`, for files that people edit: any padding goes, and a rounded user id is refused."""
    reason = "an id that a spreadsheet has rounded. Export it again with the column formatted as text."
    rounded = rf"WHEN regexp_full_match({text}, '\s*\d([.,]\d+)?[eE]\+\d\d\s*') THEN "
    return f"""CASE WHEN regexp_matches({text}, '^[!-~][^.+]*[!-~]$') THEN {text}
        {rounded + refuse(column, text, reason) if is_user else ""}
        ELSE {_tidied(text)} END"""


def as_number(value: str, kind: str, column: str, points_group: bool) -> str:
    """A finite DOUBLE or NULL. `1,234` is unclear, so it stops; so does `1.234` if points group."""
    if kind in {*INTEGERS, *_EXACT_BELOW, "decimal", "boolean"}:
        return f"CASE WHEN isfinite(CAST({value} AS DOUBLE)) THEN CAST({value} AS DOUBLE) END"
    text = f"replace(trim(CAST({value} AS VARCHAR), {BLANKS} || '$€£¥'), '−', '-')"
    bare = rf"regexp_replace({text}, '[ \x{{a0}}\x{{202f}}'']', '', 'g')"
    unclear = refuse(column, value, "which is not a clear number. Write numbers like 1234.5.")
    grouped = rf"WHEN regexp_full_match({bare}, '-?[1-9]\d{{0,2}}\.\d{{3}}') THEN {unclear}"
    return rf"""CASE {grouped if points_group else ""}
        WHEN isfinite(TRY_CAST({value} AS DOUBLE)) THEN TRY_CAST({value} AS DOUBLE)
        WHEN {value} IS NULL OR lower({text}) IN ('', '-', 'na', 'n/a', '#n/a', 'nan', 'null', 'none', '\n')
            THEN NULL
        WHEN regexp_full_match({bare}, '-?(\d+(\.\d+)?|\d{{1,3}}((,\d{{3}})+\.\d+|(,\d{{3}}){{2,}}))')
            THEN CAST(replace({bare}, ',', '') AS DOUBLE)
        WHEN regexp_full_match({bare}, '-?(\d+,(\d\d?|\d{{4,}})|(0|\d{{4,}}|\d{{1,3}}(\.\d{{3}})+),\d+)')
            THEN CAST(replace(replace({bare}, '.', ''), ',', '.') AS DOUBLE)
        ELSE {unclear} END"""
