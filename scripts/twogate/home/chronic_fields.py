"""The fields of a chronic entry, and how the lines that a person typed are sorted into them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from twogate.base.markdown import Document, prose_with_number, without_struck
from twogate.base.text import one_line, unescape_markdown
from twogate.base.times import parse_time
from twogate.model.conditions import parse_condition
from twogate.model.hours import parse_hours
from twogate.model.rules import EntryStatus

MATCH, WHEN, ERROR, PATTERN, CAUSE = "Match", "When", "Error", "Pattern", "Root cause"
VERIFIED, CEILING, EXPIRES = "Verified", "Not actionable unless", "Expires"
ONLY_DURING, STATUS = "Only during", "Status"
_ENDED = "disabled|retired|resolved|obsolete|deprecated|archived"
_QUOTES = '"\u201c\u201d'


@dataclass(frozen=True)
class Field:
    """One field. `read` gives the `ChronicEntry` attributes that it sets, or raises ValueError."""

    label: str
    key: str  # in options and JSON
    read: Callable[[str], dict[str, Any]] | None = None  # None for prose
    gist: str = ""  # its words in a one-line summary of the entry


def _match(text: str) -> dict[str, Any]:
    healthcheck, _, subject = (part.strip(f"`{_QUOTES} ") for part in text.partition("/"))
    if not healthcheck or not subject:
        raise ValueError(f"'{text}' is not of the form 'healthcheck / subject'")
    return {"healthcheck": healthcheck, "subject": subject}


def _expiry(text: str) -> dict[str, Any]:
    return {"expires": None if text.lower() == "never" else parse_time(text.rstrip("."))}


def _status(text: str) -> dict[str, Any]:
    word = text.lower().split()[0].strip(".,;")
    if word not in get_args(EntryStatus):
        raise ValueError(f"'{text}' is not one of {', '.join(get_args(EntryStatus))}")
    return {"status": word}


def _releases(text: str) -> dict[str, Any]:
    if not re.fullmatch(r"(?:\w+ )?releases?(?: \w+)?\.?", text.lower()) or "not" in text.lower():
        raise ValueError(f"'{text}' is not 'releases'")
    return {"release_only": True}


# In the order in which they are written.
FIELDS = (
    Field(STATUS, "status", _status),
    Field(MATCH, "match", _match, "{}"),
    Field(WHEN, "when", lambda text: {"when": parse_hours(text)}, "at {}"),
    Field(ERROR, "error", lambda text: {"error": text}, "with '{}'"),
    Field(ONLY_DURING, "only_during", _releases, "during {}"),
    Field(PATTERN, "pattern"),
    Field(CAUSE, "cause"),
    Field(VERIFIED, "verified"),
    Field(CEILING, "ceiling", lambda text: {"ceiling": parse_condition(text)}, "unless {}"),
    Field(EXPIRES, "expires", _expiry, "until {}"),
)
_BY_NAME = {each.label.lower(): each for each in FIELDS}
_RULES = "|".join(name for name, each in _BY_NAME.items() if each.read)

# A label with one of these words is a person's own note, whatever follows it.
_NOTE = re.compile(
    r"\b(?:note|comment|owner|team|contact|ticket|issue|incident|jira|link|url|runbook|dashboard"
    r"|see|seen|reference|evidence|cause|reason|why|fix|workaround|action|impact|history|author"
    r"|by|added|created|updated|reviewed|confirmed|description|summary|detail|context|tag)s?\b"
)
_MARKS = r"(?P<lead>[\s>]*+)(?P<item>(?:[-*+•]|\d{1,3}[.)])(?:\s++|$)|\|\s*+|#{1,6}\s++)?"
_LINE = re.compile(rf"{_MARKS}(?P<text>.*)")
_LABELLED = re.compile(r"[*_`]{0,3}([A-Za-z][A-Za-z ()/-]{0,40}?)[*_`]{0,3} ?[:\uff1a](?!//)(.*)")
_SECOND_FIELD = re.compile(rf"(?:\*\*|[.;,] |<br ?/?>\s*)({_RULES})\**:", re.IGNORECASE)
CLOCK_TIME = re.compile(r"\b\d\d?:\d\d\b")
# Prose that limits an entry, or ends it, as plainly as a field would.
_LIMITING = re.compile(
    rf"^\W*(?:only|except|until|{_ENDED})\b|\bno longer\b|{CLOCK_TIME.pattern}", re.IGNORECASE
)


@dataclass
class Typed:
    """An entry's lines, sorted. `fault` and `warning` are as in `ChronicEntry`."""

    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, range] = field(default_factory=dict)
    fault: str = ""
    fault_line: int = 0
    warning: str = ""

    def refuse(self, line: int, fault: str) -> None:
        if not self.fault:
            self.fault, self.fault_line = fault, line


def field_of(line: str) -> tuple[str, str]:
    """The label and value of the field on a line; empty if there is none."""
    name, value = _label_and_value(_parts(line.rstrip())[2])
    return (_BY_NAME[name].label, value.strip()) if name in _BY_NAME else ("", "")


def sort_lines(document: Document, numbers: Sequence[int]) -> Typed:
    """An entry's fields, and what is wrong with the lines that are neither fields nor remarks.

    An unknown field could be a limit, and to pass over it would mute too much, so it is a fault.
    """
    typed = Typed()
    above: Field | None = None  # the field that an indented line would belong to
    depth = -1  # how far the field or remark above is indented; -1 when there is none
    for number in numbers:
        line = without_struck(document.lines[number].replace("\u00a0", " ")).rstrip()
        lead, item, text = _parts(line)
        name, value = _label_and_value(text)
        is_inside = 0 <= depth < lead
        if not text:
            continue
        if own := _BY_NAME.get(name):
            if own.label in typed.values:
                typed.refuse(number, f"it has two {own.label} lines")
            typed.values[own.label], typed.lines[own.label] = value, range(number, number + 1)
            above, depth = own, lead
        elif above and is_inside and not item and typed.lines[above.label].stop == number:
            typed.values[above.label] += f" {text}"
            typed.lines[above.label] = range(typed.lines[above.label].start, number + 1)
        elif _NOTE.search(name):
            above, depth = None, depth if is_inside else lead
        elif (above and above.read) or not is_inside:
            _judge_other_line(typed, number, line)
        if (second := _SECOND_FIELD.search(value)) and second[1].capitalize() != ERROR:
            typed.refuse(number, f"{second[1]} needs a line of its own")
    typed.values = {label: unescape_markdown(text.strip()) for label, text in typed.values.items()}
    return typed


def _judge_other_line(typed: Typed, number: int, line: str) -> None:
    _, item, text = _parts(line)
    if line.lstrip().startswith(">"):
        return
    remedy = "Write it as a field, such as When or Expires, or start a remark with 'Note:'"
    said = f"'{one_line(text.replace('**', ''), 60)}' is not a field. {remedy}"
    like_a_field = _LABELLED.fullmatch(text) or re.match(rf"(?i)\W*(?:{_RULES})\b", text)
    if (like_a_field and (item or len(_label_and_value(text)[0].split()) == 1)) or _LIMITING.search(
        text
    ):
        typed.refuse(number, said)
    elif prose_with_number(line):
        typed.warning = typed.warning or f"line {number + 1} is not applied: {said}"


def _parts(line: str) -> tuple[int, str, str]:
    """A line's indent, its list, row or heading mark, and the text after that."""
    found = _LINE.match(line)
    return (len(found["lead"]), found["item"] or "", found["text"]) if found else (0, "", "")


def _label_and_value(text: str) -> tuple[str, str]:
    if not (found := _LABELLED.fullmatch(text)):
        return "", ""
    return " ".join(found[1].lower().split()), re.sub(r"^(?:\*\*|__|[*_`](?= ))", "", found[2])
