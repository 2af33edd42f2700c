"""`memory/logs/DATE.md`: free-form Markdown that every skill of a fleet appends to."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from twogate.analysis.views.exits import LogSection
from twogate.system.reading import encoding_of, read_bytes
from twogate.system.secrets import mask
from twogate.system.writing import Writer
from twogate.text import escape_markdown, unescape_markdown
from twogate.times import iso_date

_OUR_HEADING = "skill-health"
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.md")
_HEADING = re.compile(r"(?m)^(#{1,6})[ \t]+(.*)$")
_MARKER = re.compile(r"\b[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)+\b")
_FIELD = re.compile(r"(?m)^- (\w+): (.*?)\r?$")
_DAYS_SEARCHED = 8  # for our last block; a weekly run finds it


def append_block(
    memory: Path, at: float, fields: Mapping[str, str], markers: Sequence[str], writer: Writer
) -> None:
    lines = [f"- {key}: {escape_markdown(mask(value))}" for key, value in fields.items()]
    block = "\n".join([f"### {_OUR_HEADING}", *lines, *(f"- {m}" for m in markers), ""])
    path = memory / "logs" / f"{iso_date(at)}.md"
    writer.append(path, ("\n" if path.exists() else "") + block)


def last_block(memory: Path, at: float, wanted: Mapping[str, str]) -> dict[str, str]:
    """The fields of the latest block of ours, up to that day, that has the `wanted` ones."""
    for path in reversed(_days(memory, 0, at)[-_DAYS_SEARCHED:]):
        for _, heading, body in reversed(_sections(path)):
            fields = {key: unescape_markdown(value) for key, value in _FIELD.findall(body)}
            if heading == _OUR_HEADING and wanted.items() <= fields.items():
                return fields
    return {}


def read_sections(memory: Path, after: float, until: float) -> list[LogSection]:
    """Of every day that the window touches. A log has no times, so a day counts whole."""
    return [
        LogSection(level, heading, tuple(_MARKER.findall(f"{heading}\n{body}")))
        for path in _days(memory, after, until)
        for level, heading, body in _sections(path)
    ]


def _days(memory: Path, after: float, until: float) -> list[Path]:
    first, last = iso_date(max(after, 0)), iso_date(until)
    logs = (path for path in (memory / "logs").glob("*.md") if _DAY_FILE.fullmatch(path.name))
    return sorted(path for path in logs if first <= path.stem <= last and path.is_file())


def _sections(path: Path) -> list[tuple[int, str, str]]:
    """Level, heading and body. Agents leave fences open, so this goes by lines alone."""
    raw = read_bytes(path)
    mark, codec = encoding_of(raw)
    before, *parts = _HEADING.split(raw[len(mark) :].decode(codec, "replace"))
    headed = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [(0, "", before), *((len(marks), title.strip(), body) for marks, title, body in headed)]
