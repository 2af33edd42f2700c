"""Reading values out of JSON whose shape is another program's to change."""

from typing import Any
from unicodedata import normalize

from twogate.base.text import one_line

_LARGEST = 1e15  # beyond any count, duration or time; it also keeps NaN and infinity out
_NAME_CHARACTERS = 200


def as_table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_tables(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_number(value: Any) -> float | None:
    """A number of at least zero, even one written in quotes; else None."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < _LARGEST else None


def as_count(value: Any) -> int:
    return int(as_number(value) or 0)


def as_skill(value: Any) -> str:
    return one_line(normalize("NFC", as_text(value)), _NAME_CHARACTERS).lstrip("/")


def content_text(content: Any) -> str:
    """The text of a message, which is either a string or a list of blocks."""
    texts = (as_text(block.get("text")) for block in as_tables(content))
    return as_text(content) or " ".join(filter(None, texts))
