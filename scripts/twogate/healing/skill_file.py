"""A skill's `SKILL.md`: its goal, its rubric, and what it declares in its front matter.

Each declaration may stand at the top level or, as the Agent Skills format asks, under `metadata`.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from textwrap import dedent
from typing import Any

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.front_matter import listed, read_front_matter
from twogate.base.markdown import front_matter_length, loose_sections
from twogate.base.reading import read_text, shown
from twogate.base.secrets import mask
from twogate.base.text import YES_OR_NO, one_line

SKILL_FILE = "SKILL.md"

_RUBRIC = re.compile(r"(?i)\brubric\b|^quality (?:bar|criteria)|^(?:success|acceptance) criteria")
_GOAL = re.compile(r"(?i)^(?:goal|purpose|objective)\b")
_SECTIONS = re.compile(r"(?i)^required sections\b")


@dataclass(frozen=True)
class Skill:
    name: str
    body: str = ""  # the file after its front matter; empty when there is no file
    goal: str = ""
    rubric: str = ""
    rubric_was_drafted: bool = False  # it comes from an accepted draft, not from this file
    category: str = ""  # skills of one category are compared in the review
    scorable: bool = True
    repeats: bool = False  # it may rightly give the same output twice
    sections: tuple[str, ...] = ()  # that every output must have
    test: tuple[str, ...] = ()  # a command that fails when the saved response cannot be read
    preview: tuple[str, ...] = ()  # a command that prints an output, for evals
    response: str = ""  # where the response last received is saved


def read_skill(name: str, folder: Path | None) -> Skill:
    """Read the SKILL.md in `folder`. With no file, the skill has nothing but its name."""
    path = folder / SKILL_FILE if folder else None
    if path is None or not path.exists():
        return Skill(name)
    return parse_skill(name, read_text(path, limits.STATE_FILE_BYTES), shown(path))


def parse_skill(name: str, text: str, where: str) -> Skill:
    front = read_front_matter(text)
    declared, body = {**front.fields, **front.metadata}, front.body
    items = re.findall(r"(?m)^(?:[-*+]|\d+[.)])[^\S\n]+(.+)", _under(body, _SECTIONS))
    categories = listed(declared.get("category") or declared.get("tags"))
    return Skill(
        name,
        body,
        goal=one_line(mask(f"{declared.get('description') or ''} {_under(body, _GOAL)}"), 1500),
        rubric=_under(body, _RUBRIC),
        category=categories[0].lower() if categories else "",
        scorable=_flag(declared, "scorable", True, where),
        repeats=_flag(declared, "repeats", False, where),
        sections=listed(declared.get("sections")) or tuple(map(_title, items)),
        test=_command(declared, "test", where),
        preview=_command(declared, "preview", where),
        response=str(declared.get("response") or ""),
    )


def split_front_matter(text: str) -> tuple[str, str]:
    """The front matter with its `---` lines, and the rest."""
    lines = text.removeprefix("\ufeff").splitlines(keepends=True)
    length = front_matter_length(lines)
    return "".join(lines[:length]), "".join(lines[length:])


def _under(body: str, title: re.Pattern[str]) -> str:
    """The text of the first section with such a title, with its subsections."""
    sections = iter(loose_sections(body.replace("\r\n", "\n")))
    level, _, text = next((each for each in sections if title.search(each[1])), (0, "", ""))
    for depth, heading, more in takewhile(lambda each: each[0] > level, sections):
        text += f"{'#' * depth} {heading}{more}"
    return dedent(text).strip()


def _title(item: str) -> str:
    """The name in a list item such as `**Summary**: two sentences`."""
    return re.split(r":| [-–—] | \(", item)[0].strip("*_`# \r")


def _flag(declared: Mapping[str, Any], key: str, default: bool, where: str) -> bool:
    value = YES_OR_NO.get(str(declared.get(key, default)).lower())
    if value is None:
        raise InputError(f"'{key}' must be true or false", f"Write {key}: false.", where)
    return value


def _command(declared: Mapping[str, Any], key: str, where: str) -> tuple[str, ...]:
    value = declared.get(key) or ""
    try:
        return tuple(map(str, value) if isinstance(value, list) else shlex.split(str(value)))
    except ValueError:
        raise InputError(f"the '{key}' command has an unclosed quote", "Close it.", where) from None
