"""`memory/logs/DATE.md`: Markdown that skills append to, with markers of how each run ended."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from twogate.base.markdown import loose_sections
from twogate.base.reading import text_or_empty
from twogate.base.secrets import mask
from twogate.base.text import escape_markdown, unescape_markdown
from twogate.base.times import iso_date, time_or_none
from twogate.base.writing import Writer
from twogate.model.runs import LogEntry

UNCATEGORIZED = "uncategorized"
# The first match wins, so the narrower endings come before `_OK` and `_SKIP`.
_KINDS = {
    "quiet": r"_(OK_SILENT|QUIET)_",
    "skip_unchanged": r"_SKIP_UNCHANGED_",
    "new_info": r"(?<!_NO)_NEW_INFO_",
    "ok": r"(?<!_NOT)_OK_",
    "skip_other": r"_SKIP(PED)?_",
    "error": r"_(ERROR|FAILED)_",
    "partial": r"_PARTIAL_",
}
EXIT_KINDS = ("ok", *(kind for kind in _KINDS if kind != "ok"), UNCATEGORIZED)
SKIPS = ("skip_unchanged", "skip_other")

_OUR_HEADING = "skill-health"
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.md")
_MARKER = re.compile(r"\b[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)+\b")
_FIELD = re.compile(r"(?m)^- (\w+): (.*?)\r?$")
_DAYS_SEARCHED = 8  # for our last block; a weekly run finds it


class LogSection(NamedTuple):
    level: int  # of its heading; 0 starts a new day's log
    heading: str
    markers: tuple[str, ...]


def exit_kind(marker: str) -> str:
    padded = f"_{marker}_"
    return next((kind for kind, ends in _KINDS.items() if re.search(ends, padded)), UNCATEGORIZED)


def count_exits(sections: Iterable[LogSection], skills: Iterable[str]) -> dict[str, Counter[str]]:
    """One exit for each entry that a skill wrote. An entry's sub-headings belong to it."""
    names = {_as_marker(skill): skill for skill in skills}
    entries: list[tuple[str, list[str]]] = []
    open_level = 0
    for section in sections:
        if skill := _skill_of(section.heading, names):
            entries.append((skill, list(section.markers)))
            open_level = section.level
        elif 0 < open_level < section.level:
            entries[-1][1].extend(section.markers)
        else:
            open_level = 0
            by_skill: dict[str, list[str]] = {}
            for marker in section.markers:
                if (owner := _named(marker, names)) and exit_kind(marker) != UNCATEGORIZED:
                    by_skill.setdefault(owner, []).append(marker)
            entries += by_skill.items()
    exits: dict[str, Counter[str]] = {}
    for skill, markers in entries:
        exits.setdefault(skill, Counter())[_exit_of(skill, markers, names)] += 1
    return exits


def _exit_of(skill: str, markers: list[str], names: Mapping[str, str]) -> str:
    """The last marker that bears the skill's name, else the last that bears no other skill's."""
    telling = [(_named(m, names), exit_kind(m)) for m in markers if exit_kind(m) != UNCATEGORIZED]
    own = [kind for owner, kind in telling if owner == skill]
    return (own or [kind for owner, kind in telling if not owner] or [UNCATEGORIZED])[-1]


def _skill_of(heading: str, names: Mapping[str, str]) -> str:
    return _named(_as_marker(re.sub(r"^[\W\d]*(Z|UTC)\b", "", heading)), names)


def _as_marker(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text).strip("_").upper()


def _named(marker: str, names: Mapping[str, str]) -> str:
    """The skill with the longest name that starts the marker, after any time of day."""
    for text in (marker, re.sub(r"^[\d_]+", "", marker)):
        words = text.split("_")[:12]
        for count in range(len(words), 0, -1):
            if skill := names.get("_".join(words[:count])):
                return skill
    return ""


def append_block(
    memory: Path, at: float, fields: Mapping[str, str], markers: Sequence[str], writer: Writer
) -> None:
    lines = [f"- {key}: {escape_markdown(mask(value))}" for key, value in fields.items()]
    block = "\n".join([f"### {_OUR_HEADING}", *lines, *(f"- {m}" for m in markers), ""])
    path = memory / "logs" / f"{iso_date(at)}.md"
    writer.append(path, ("\n" if path.exists() else "") + block)


def last_blocks(
    memory: Path, at: float, blocks: Sequence[Mapping[str, str]], keys: Sequence[str]
) -> list[dict[str, str]]:
    """For each block, the latest one of ours up to that day with the same `keys`, or {}."""
    wanted = [tuple(map(block.get, keys)) for block in blocks]
    found: dict[tuple[str | None, ...], dict[str, str]] = {}
    missing = set(wanted)
    for path in reversed(_days(memory, 0, at)[-_DAYS_SEARCHED:]):
        for _, heading, body in reversed(_sections(path) if missing else []):
            if missing and heading == _OUR_HEADING:
                fields = {key: unescape_markdown(value) for key, value in _FIELD.findall(body)}
                found.setdefault(tuple(map(fields.get, keys)), fields)
                missing.discard(tuple(map(fields.get, keys)))
    return [found.get(key, {}) for key in wanted]


def read_sections(memory: Path, after: float, until: float) -> list[LogSection]:
    """The sections of each day's log that the window touches. A day counts whole."""
    return [
        LogSection(level, heading, tuple(_MARKER.findall(f"{heading}\n{body}")))
        for path in _days(memory, after, until)
        for level, heading, body in _sections(path)
    ]


def read_entries(memory: Path, skills: Iterable[str], after: float, until: float) -> list[LogEntry]:
    """What each skill wrote under its own heading, oldest first, dated by the start of its day."""
    names = {_as_marker(skill): skill for skill in skills}
    return [
        LogEntry(skill, day, text, f"{memory.name}/logs/{path.name}")
        for path in _days(memory, after, until)
        if (day := time_or_none(path.stem)) is not None
        for skill, text in _own_words(_sections(path), names)
    ]


def _own_words(
    sections: Iterable[tuple[int, str, str]], names: Mapping[str, str]
) -> list[list[str]]:
    """The skill and the text of each entry. An entry's sub-headings belong to it."""
    entries: list[list[str]] = []
    open_level = 0
    for level, heading, body in sections:
        skill = _skill_of(heading, names) if heading != _OUR_HEADING else ""
        if 0 < open_level < level and heading != _OUR_HEADING and skill in ("", entries[-1][0]):
            entries[-1][1] += body
        elif skill:
            says_failed = any(exit_kind(word) == "error" for word in heading.split()[1:])
            entries.append([skill, heading + body if says_failed else body])
            open_level = level
        else:
            open_level = 0
    return entries


def _days(memory: Path, after: float, until: float) -> list[Path]:
    first, last = iso_date(max(after, 0)), iso_date(until)
    logs = (path for path in (memory / "logs").glob("*.md") if _DAY_FILE.fullmatch(path.name))
    return sorted(path for path in logs if first <= path.stem <= last and path.is_file())


def _sections(path: Path) -> list[tuple[int, str, str]]:
    return loose_sections(text_or_empty(path), in_code_too=True)  # agents leave fences open
