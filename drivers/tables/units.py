"""The units that a table may state, in its cells, under its header or in a column name."""

import re
import unicodedata

# Known units only: "0 Bad" is a status, and "304L" a steel grade.
_ATOM = r"(?:°[CF]?|K|min|h|rpm|ppm|psig?|[GMkhcmμN]?(?:m|l|g|t|s|Pa|barg?|A|V|Wh?|Hz|N|J))[23]?"
_UNIT = re.compile(rf"{_ATOM}(?:[/·]{_ATOM}){{0,2}}")
_SPELLINGS = {r"(?:°|deg) ?": "°", r"(?<!°)\b(?=[CF]\b)": "°", "L": "l", "hr": "h", "sec": "s"}
_DEGREES = re.compile(r"(?:(?:[°º]|deg) ?[CF]|[℃℉])(?=\W*$)")


def parse_unit(text: str) -> str | None:
    """The canonical spelling: `°C` for `deg C` and `[C]`. None if `text` is no known unit."""
    unit = unicodedata.normalize("NFKC", text.replace("º", "°")).strip(" []()")
    for spelling, canonical in _SPELLINGS.items():
        unit = re.sub(spelling, canonical, unit)
    return unit if _UNIT.fullmatch(unit) else None


def find_unit_in_name(name: str) -> str | None:
    """Only degrees, as in `Exit (°C)`: a bare `(K)` may be a thermocouple type."""
    match = _DEGREES.search(name)
    return parse_unit(match[0]) if match else None
