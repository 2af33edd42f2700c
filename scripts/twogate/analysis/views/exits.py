"""How runs ended, going by markers such as `DIGEST_SKIP_UNCHANGED` in a fleet's daily logs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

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


@dataclass(frozen=True)
class LogSection:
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
        if skill := _named(_as_marker(re.sub(r"^[\W\d]*(Z|UTC)\b", "", section.heading)), names):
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
