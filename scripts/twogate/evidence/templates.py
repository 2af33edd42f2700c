"""A log line's template, which is the line without its values, and whether it complains."""

import re
from functools import lru_cache

from twogate.model.mechanism import ErrorKind

_KEPT = 120  # characters; more would let payloads in
_READ = 400
_NAMES = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
# A word with a digit, a part of an id that happens to have none, an address, or a day or month.
_VALUE = re.compile(rf"\b(?:[a-zA-Z_]*+\d\w*+|(?<=-)[a-f]{{4,}}\b|\w++@\w+|(?:{_NAMES})\b)")
_NEIGHBOURS = re.compile(r"#(?:[-+.,:/ ]{0,2}#)+")
_DIGITS_ALIKE = str.maketrans("123456789", "000000000")
_COMPLAINT = re.compile(
    r"(?i:(?<![\w./-])(?:error|err|fatal|crit(?:ical)?|severe|emerg|panic|warn(?:ing)?|fail(?:s|ed|ure)?"
    r"|timeout|timed out|refused|denied|rejected|unable|cannot|can't|could ?n[o']t|unavailable"
    r"|exceeded|exhausted|too many|out of memory|no space|deadlock|waiting for \w*lock|blocked"
    r"|killed|shutting down|slow)\b(?![=_]))|(?:Error|Exception|Timeout)\b|^[EWF] ?#"
)
_ERROR_KINDS: dict[ErrorKind, str] = {  # the first that matches counts
    "reply": r"(?i)(?:status|code|returned|responded|HTTP)\D{0,12}5\d\d\b"
    r"|\b50\d:? (?:Server|Internal|Bad)",
    "pool": r"(?i)(?<!HTTPConnection)(?<!HTTPSConnection)pool"
    r"|(?:get|acquir|obtain)\w* (?:\w+ ){0,2}connection|trying to connect",
    "wait": r"(?i)time[d ]*out|deadline|connect|ECONN|socket|refused|unavailable|upstream|retries"
    r"|fetch failed|broken pipe|\bEOF\b|circuit|\brpc\b|\bno (?:instances|healthy|live|route)",
    "defect": r"\b[A-Z]\w+(?:Error|Exception)\b|(?i:\bpanic|out of memory|no space left)",
}


def template(text: str) -> str:
    """Return the text with `#` in place of each value, such as a number, an id or a date."""
    return _template(text[:_READ].translate(_DIGITS_ALIKE))


@lru_cache(maxsize=1 << 12)
def _template(text: str) -> str:
    return _NEIGHBOURS.sub("#", " ".join(_VALUE.sub("#", text).split()))[:_KEPT]


@lru_cache(maxsize=1 << 12)
def complains(text: str) -> bool:
    """Return whether a line's level or its words say that something is wrong."""
    return bool(_COMPLAINT.search(text, 0, _READ))


def error_kind(error: str) -> ErrorKind:
    """Return what sort of fault an error's words point to."""
    return next((kind for kind, words in _ERROR_KINDS.items() if re.search(words, error)), "")
