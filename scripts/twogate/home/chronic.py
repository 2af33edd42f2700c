"""`references/known-chronic.md`: each `##` section is an entry. A faulty one mutes nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from twogate.base.errors import InputError, did_you_mean, refuse_newer
from twogate.base.markdown import (
    Document,
    Edit,
    Section,
    fenced_lines,
    says_retired,
    without_struck,
)
from twogate.base.secrets import mask
from twogate.base.text import escape_markdown, one_line
from twogate.home.chronic_fields import (
    CEILING,
    CLOCK_TIME,
    FIELDS,
    MATCH,
    STATUS,
    WHEN,
    Typed,
    field_of,
    sort_lines,
)
from twogate.model.rules import ChronicEntry

FORMAT = 1
UNEXPLAINED = "Not yet known."  # the cause of a proposed entry
_FORMAT = re.compile(r"<!--\s*format\s*[:=]\s*(\d{1,9})\s*-->")
_STRIKE = re.compile(r"~~|</?(?:del|s|strike)>")
_FAULT_CHARACTERS = 400
_PLACEHOLDER = "healthcheck / subject"
_LIMITS = ("when", "expires")  # as a heading, these belong to the entry above

_TEMPLATE = f"""\
# Known chronic patterns

<!-- format: {FORMAT} -->

Trouble that has been explained. A match is shown as Context until it passes its entry's ceiling.
Add an entry with `twogate chronic add`, or by hand as a section like this one:

```markdown
## What happens, in a few words

- **Match:** {_PLACEHOLDER}
- **When:** Mon-Fri 02:00-03:00
- **Pattern:** What it looks like.
- **Root cause:** The mechanism that was found.
- **Verified:** YYYY-MM-DD
- **Not actionable unless:** > 900 for 15m
- **Expires:** YYYY-MM-DD
```

`When` and `Expires` are optional, as are `Error` (text in a skill's error), `Only during: releases`
and `Note`. `When` is in UTC unless it names a zone, as in `1st, last 22:00-02:00 Europe/Berlin`.
An entry mutes nothing if it is expired, only proposed or struck through, or has a faulty line.
"""


@dataclass(frozen=True)
class Written:
    """An entry with its text: each field's value, and the lines that it stands on."""

    entry: ChronicEntry
    values: Mapping[str, str]
    lines: Mapping[str, range]
    start: int  # its heading's line

    @property
    def gist(self) -> str:
        """Such as `web / p99_ms, at 02:00-03:00, unless > 900`."""
        given = ((each.gist, self.values.get(each.label)) for each in FIELDS)
        return ", ".join(words.format(value) for words, value in given if words and value)


def chronic_template() -> str:
    return _TEMPLATE


class ChronicFile:
    def __init__(self, text: str, name: str) -> None:
        self.document = Document(text, name)
        for line, content in enumerate(self.document.lines):
            if found := _FORMAT.match(content):
                refuse_newer(int(found[1]), FORMAT, self.document.where(line))
        self._fenced = fenced_lines(self.document.fences)
        self.written: list[Written] = []
        self._end = len(self.document.lines)  # where a new entry goes: above any retired part
        in_retired_part = False
        for group in _groups(self.document.sections):
            top, written = group[0], self._read(group)
            is_group = written.lines.get(MATCH, [top.stop])[0] >= top.stop
            retired = says_retired(top.title, is_group) or self._is_struck(top)
            if top.level == 1 and retired != in_retired_part:
                in_retired_part = retired
                self._end = top.start if retired else len(self.document.lines)
            if retired or in_retired_part:
                written = replace(written, entry=replace(written.entry, status="retired", fault=""))
            # Under the wrong level of heading it is still plainly meant as an entry.
            if MATCH in written.values or (top.level == 2 and not retired):
                self.written.append(written)

    @cached_property
    def warnings(self) -> list[str]:
        """What looks like an entry, but stands in a code block or a table."""
        document = self.document
        fields = {n: field_of(document.lines[n]) for n in self._fenced}
        lines = [n for n, (label, to) in fields.items() if label == MATCH and to != _PLACEHOLDER]
        lines += [t.start for s in document.sections for t in s.tables if MATCH.lower() in t.header]
        return [
            f"{document.where(line)}: an entry in a code block or a table mutes nothing. "
            "Write it as a ## heading with a bullet for each field."
            for line in sorted(lines)
        ]

    @property
    def entries(self) -> list[ChronicEntry]:
        return [written.entry for written in self.written]

    def find(self, title: str) -> Written:
        for written in self.written:
            if written.entry.title.lower() == _title(title).lower():
                return written
        known = did_you_mean(title, [entry.title for entry in self.entries])
        raise InputError(f"there is no entry '{title}'", known, self.document.name)

    def with_entry(self, title: str, values: Mapping[str, str]) -> str:
        """The text with one more entry. Raises InputError if that entry would be faulty."""
        if not "".join(self.document.lines).strip():
            return ChronicFile(_TEMPLATE, self.document.name).with_entry(title, values)
        title = _title(title)
        if says_retired(title):
            raise InputError(f"'{title}' would mark the entry as retired", "Choose another title.")
        if not title or any(entry.title.lower() == title.lower() for entry in self.entries):
            problem = f"there is already an entry '{title}'" if title else "the entry has no title"
            raise InputError(problem, "Choose another title.", self.document.name)
        fields = [
            _line(label, values[label]) for label in (f.label for f in FIELDS) if values.get(label)
        ]
        end = self._end
        gap = [""] if end and self.document.lines[end - 1].strip() else []
        lines = [*gap, f"## {escape_markdown(title)}", "", *fields]
        lines += [""] if end < len(self.document.lines) else []
        above = sum(written.start < end for written in self.written)
        return self._checked(self.document.edited([Edit(end, end, lines)]), above)

    def with_fields(self, title: str, values: Mapping[str, str]) -> str:
        """The text with some of an entry's fields set; an empty value removes its field."""
        written = self.find(title)
        if written.entry.status == "retired" and STATUS not in written.values:
            problem = f"'{title}' is marked as retired by its heading, or by the one above"
            raise InputError(problem, "Edit that heading first.", written.entry.where)
        if not written.lines:
            raise InputError(f"'{title}' has no fields", "Write it anew.", written.entry.where)
        end = max(lines.stop for lines in written.lines.values())
        edits = []
        for label, value in values.items():
            lines = written.lines.get(label, range(end, end))
            edits.append(Edit(lines.start, lines.stop, [_line(label, value)] if value else []))
        return self._checked(self.document.edited(edits), self.written.index(written))

    def _checked(self, text: str, index: int) -> str:
        if fault := ChronicFile(text, self.document.name).entries[index].fault:
            raise InputError(f"the entry would mute nothing: {fault}", "Nothing was written.")
        return text

    def _read(self, group: list[Section]) -> Written:
        top = group[0]
        title = _STRIKE.sub("", top.title) if self._is_struck(top) else top.title
        typed = self._typed(group)
        entry = ChronicEntry(title, "", "", None, warning=typed.warning)
        for each in FIELDS:
            value, line = typed.values.get(each.label), typed.lines.get(each.label, [top.start])[0]
            if each.read and value:
                try:
                    entry = replace(entry, **each.read(value))
                except ValueError as error:
                    typed.refuse(line, one_line(f"{each.label}: {error}", _FAULT_CHARACTERS))
            elif each.read and (value is not None or each.label in (MATCH, CEILING)):
                typed.refuse(line, f"it has no '{each.label}' value; add one")
        where = self.document.where(typed.fault_line if typed.fault else top.start)
        entry = replace(entry, fault=typed.fault, where=where)
        return Written(entry, typed.values, typed.lines, top.start)

    def _typed(self, group: list[Section]) -> Typed:
        document, top = self.document, group[0]
        skipped = {number for section in group for span in section.ignored for number in span}
        for section in filter(self._is_struck, group[1:]):
            skipped.update(document.span(section))
        body = range(top.start + bool(top.level), group[-1].stop)
        fenced = sorted(skipped & self._fenced)
        typed = sort_lines(document, [n for n in body if n not in skipped])
        in_introduction = top.level < 2 and any(_PLACEHOLDER in document.lines[n] for n in fenced)
        if in_introduction and MATCH in typed.values:
            typed.fault_line = typed.lines[MATCH].start
            typed.fault = "this entry has no heading; put one such as '## Nightly job' above it"
        for line in fenced if top.level >= 2 else ():
            label = field_of(document.lines[line])[0]
            if label and "**" in document.lines[line]:
                typed.refuse(line, f"its {label} line is in a code block; take it out of there")
        text = " ".join(document.bare(top.start, body.stop))
        if WHEN not in typed.values and CLOCK_TIME.search(text):
            typed.warning = typed.warning or "it holds at every hour, as it has no When field"
        return typed

    def _is_struck(self, section: Section) -> bool:
        """Whether its title begins with struck text, as in `## ~~Nightly export~~ fixed in May`."""
        text = self.document.lines[section.start].lstrip("#*_ ") if section.level else ""
        return text.startswith(("~~", "<")) and without_struck(text) != text


def _groups(sections: Sequence[Section]) -> list[list[Section]]:
    """Each `##` section with its subsections, and with a `## When` that follows it."""
    groups: list[list[Section]] = []
    for section in sections:
        is_part = section.level > 2 or section.title.strip("*_: ").lower() in _LIMITS
        if is_part and groups and groups[-1][0].level == 2:
            groups[-1].append(section)
        else:
            groups.append([section])
    return groups


def _title(typed: str) -> str:
    return one_line(mask(typed)).strip("# ")


def _line(label: str, value: str) -> str:
    return f"- **{label}:** {escape_markdown(mask(value))}"
