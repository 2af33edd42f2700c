"""A Markdown file's outline, with line numbers, and edits that touch only their own lines."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from twogate.base import limits
from twogate.base.errors import InputError, LimitError
from twogate.base.text import unescape_markdown

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

# Only these end a line in Markdown; `str.splitlines` would also split at form feeds and more.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MERGE_MARKER = re.compile(r"[\r\n](?:<{7}|>{7})(?:[ \r\n]|$)")
_HEADING_LINE = re.compile(r"(?<![^\r\n])#[^\r\n]*")
_RULE_CELL = re.compile(r":?-+:?")
_STRUCK = re.compile(r"(?<!\\)~~[^~]++~~|<(del|s|strike)>[^<]*+</\1>")
_OFF = "retired|archived?|resolved|inactive|disabled|obsolete|deprecated"
_SINCE = r"(?:,? (?:on |in |since )?v?\d[\d./-]*+)?"
_RETIRED_TAG = re.compile(
    rf"^\W*(?:{_OFF}|fixed|draft)(?::| [-\u2013\u2014] )"  # Resolved: nightly export
    rf"|(?:[(\[]|[:,] | [-\u2013\u2014] )(?:{_OFF}|fixed|done|draft){_SINCE}(?:[)\]]|$)"
    rf"|(?-i:^(?:{_OFF.upper()}) (?=.*[a-z]))|^~[^~]+~$",
    re.IGNORECASE,
)
_RETIRED_GROUP = re.compile(rf"(?:{_OFF}|fixed|expired|old)(?: entries| patterns| thresholds)?")
_TITLE = r"(?P<marks>#{1,6})[^\S\n]+(?P<title>.*)"
_FENCED = r"[ \t]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*$(?s:.*?)(?:^[ \t]*+(?P=fence)[`~]*+\s*?$|\Z)"
_CELL_OR_BAR = re.compile(r"(?:\\.|[^|\\]|\\$)*\|?")


@dataclass(frozen=True)
class Edit:
    """Put `lines` (without endings) in place of lines `start` up to `stop`, counted from 0."""

    start: int
    stop: int
    lines: Sequence[str] = ()
    document: Document | None = None  # needed where one list holds edits to several files


@dataclass(frozen=True)
class Fence:
    language: str
    start: int  # the opening line
    stop: int  # the line after the closing one
    content: str


@dataclass(frozen=True)
class Table:
    start: int  # the header's line; the rows begin two lines below
    stop: int
    header: tuple[str, ...]  # in lower case


@dataclass
class Section:
    """A heading and what stands under it, up to the next heading of any level."""

    level: int  # 0 for the text before the first heading
    title: str
    start: int
    stop: int = 0
    tables: list[Table] = field(default_factory=list)
    stray_rows: list[int] = field(default_factory=list)  # look like rows, but are in no table
    ignored: list[range] = field(default_factory=list)  # lines in code blocks and comments


class Document:
    """A parsed file. Raises InputError for damage that would otherwise hide part of it."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        if max(text.count("\n"), text.count("\r")) > limits.MARKDOWN_LINES:
            problem = f"is over the limit of {limits.MARKDOWN_LINES:,} lines"
            raise InputError(problem, "Trim or split it.", name)
        self.text, self.lines = text, split_lines(text)
        self._refuse_long_lines()
        self.newline = line_ending(text)
        self.fences: list[Fence] = []
        self.comments: list[range] = []
        self.sections = [Section(0, "", 0)]
        self._refuse_merge_markers(text)
        self.body_start = front_matter_length(self.lines)
        skipped = sum(map(len, self.lines[: self.body_start]))
        body = "\n" * self.body_start + _with_plain_spaces(text[skipped:])
        self._outline(_parser().parse(body, {"document": self, "blocks": 0}) if text else [])

    def where(self, line: int) -> str:
        return f"{self.name}:{line + 1}"

    def error(self, line: int, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, self.where(line))

    def edit(self, start: int, stop: int, lines: Sequence[str] = ()) -> Edit:
        return Edit(start, stop, lines, self)

    def bare(self, start: int, stop: int) -> list[str]:
        """These lines without their endings, as an edit takes them."""
        return [line.rstrip("\r\n") for line in self.lines[start:stop]]

    def end_of_text(self, stop: int) -> int:
        """The line after the last one before `stop` that is not blank."""
        while stop and not self.lines[stop - 1].strip():
            stop -= 1
        return stop

    def span(self, section: Section) -> range:
        """The lines of a section and of its subsections."""
        index = bisect_right(self.sections, section.start, key=lambda other: other.start)
        while index < len(self.sections) and self.sections[index].level > section.level:
            index += 1
        return range(section.start, self.sections[index - 1].stop)

    def tables(self, section: Section) -> list[Table]:
        """The section's tables, refusing a row that has come loose from its table."""
        if section.stray_rows:
            remedy = "Put it right under the table's other rows, below a header and a |---| line."
            raise self.error(section.stray_rows[0], "this row is not part of a table", remedy)
        return section.tables

    def rows(self, table: Table, least: int | None = None) -> list[tuple[int, list[str]]]:
        """Each row's line and its cells as plain text, refusing a row of the wrong width.

        A row may stop after `least` cells; the rest are then empty.
        """
        width = len(table.header)
        rows = [(n, split_row(self.lines[n])) for n in range(table.start + 1, table.stop)]
        for line, cells in rows:
            if len(cells) == width:
                continue
            if any(cells) and not (least or width) <= len(cells) < width:
                problem = f"this row has {len(cells)} cells, but the table's header has {width}"
                raise self.error(line, problem, "Add or remove cells; write a literal | as \\|.")
            cells += [""] * (width - len(cells))
        return rows[1:]

    def edited(self, edits: Iterable[Edit]) -> str:
        """The text with the edits applied. Insertions at one line keep their order."""
        pieces: list[str] = []
        done = 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop)):
            if edit.start < done:
                raise ValueError("edits overlap")
            pieces += self.lines[done : edit.start]
            if edit.lines and pieces and not pieces[-1].endswith(("\n", "\r")):
                pieces.append(self.newline)
            pieces += [line + self.newline for line in edit.lines]
            done = edit.stop
        return "".join(pieces + self.lines[done:])

    def _refuse_long_lines(self) -> None:
        longest = max(self.lines, key=len, default="")
        if len(longest.rstrip("\r\n")) > limits.MARKDOWN_LINE:
            problem = f"the line is over the limit of {limits.MARKDOWN_LINE:,} characters"
            raise LimitError(problem, "Shorten or break it.", self.where(self.lines.index(longest)))

    def _refuse_merge_markers(self, text: str) -> None:
        suspect = "<<<<<<<" in text or ">>>>>>>" in text
        if suspect and (marker := _MERGE_MARKER.search("\n" + text)):
            line = len(_LINE.findall(text[: marker.start()]))
            raise self.error(line, "unresolved merge conflict", "Keep one side; drop the markers.")

    def _outline(self, tokens: list[Token]) -> None:
        for index, token in enumerate(tokens):
            if token.map is None:
                continue
            (start, stop), section = token.map, self.sections[-1]
            if token.type == "heading_open" and token.level == 0:
                section.stop = start
                title = tokens[index + 1].content.strip()
                self.sections.append(Section(int(token.tag[1]), unescape_markdown(title), start))
            elif token.type == "table":
                header = (cell.strip("*_ ").lower() for cell in split_row(self.lines[start]))
                section.tables.append(Table(start, stop, tuple(header)))
            elif token.type in ("paragraph_open", "code_block"):
                lines = range(start, stop)
                section.stray_rows += [n for n in lines if self.lines[n].lstrip().startswith("|")]
            elif token.type == "fence":
                self._add_fence(token, start, stop)
                section.ignored.append(range(start, stop))
            elif token.type == "html_block":
                if "-->" not in token.content:
                    raise self.error(start, "this comment is never closed", "End it with -->.")
                self.comments.append(range(start, stop))
                section.ignored.append(range(start, stop))
        self.sections[-1].stop = len(self.lines)

    def _add_fence(self, token: Token, start: int, stop: int) -> None:
        last = self.lines[stop - 1].strip().lstrip("> ")
        closed = stop - start > 1 and last.startswith(token.markup) and not last.strip(last[0])
        # A missing end is often supplied by the next block's end, which hides all between.
        swallowed = re.search(rf"(?m)^{token.markup[0]}{{{len(token.markup)}}}\w", token.content)
        if not closed or swallowed:
            remedy = f"End it with a line of {token.markup}."
            raise self.error(start, "this code fence is never closed", remedy)
        language = token.info.strip().lower().partition(" ")[0]
        self.fences.append(Fence(language, start, stop, token.content))


def fenced_lines(fences: Iterable[Fence]) -> set[int]:
    """The numbers of the fences' lines, the opening and closing ones included."""
    return {line for fence in fences for line in range(fence.start, fence.stop)}


def front_matter_length(lines: Sequence[str]) -> int:
    """How many of the first lines are YAML front matter, its two `---` lines included."""
    if not lines or lines[0].rstrip() != "---":
        return 0
    return next((n + 1 for n in range(1, len(lines)) if lines[n].rstrip() == "---"), 0)


def split_lines(text: str) -> list[str]:
    """The text's lines, with their endings."""
    return _LINE.findall(text)


def line_ending(text: str) -> str:
    """How the text's first line ends, which is how lines added to it should."""
    return found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"


def loose_sections(text: str, *, in_code_too: bool = False) -> list[tuple[int, str, str]]:
    """The level, title and body of each `#` heading, after the text before the first as level 0.

    For other people's prompts and logs, which are full of the unclosed fences that `Document`
    refuses. With `in_code_too`, such a fence cannot hide the headings after it.
    """
    pattern = f"^{_TITLE}" if in_code_too else f"^{_FENCED}|^ {{0,3}}{_TITLE}"
    found = [each for each in re.finditer(pattern, text, re.MULTILINE) if each["marks"]]
    first, *ends = *(each.start() for each in found), len(text)
    return [(0, "", text[:first])] + [
        (len(each["marks"]), each["title"].strip("*_ \t\r"), text[each.end() : end])
        for each, end in zip(found, ends, strict=True)
    ]


def without_struck(markdown: str) -> str:
    """The text without what a person has struck through, which counts as deleted."""
    return _STRUCK.sub("", markdown)


def prose_with_number(line: str) -> bool:
    """Whether a line holds a number, outside any quote, comment or struck text. `p99` is a name."""
    text = re.sub(r"<!--.*?-->|^\s*\d+[.)] ", "", without_struck(line))
    return not text.lstrip().startswith(">") and bool(re.search(r"(?<![\w./#-])\d|\s[-.]\d", text))


def says_retired(title: str, of_a_group: bool = False) -> bool:
    """Whether a title is tagged like `(resolved)`. A group may also be called just `Archive`."""
    title = title.strip("*_ ")
    is_group = of_a_group and _RETIRED_GROUP.fullmatch(title.lower())
    return bool(is_group or _RETIRED_TAG.search(title))


def raw_cells(line: str) -> list[str]:
    """A row's cells with their links and escapes, so that each can be written back as it was."""
    line = line.strip().removeprefix("|")
    if "\\" not in line:
        return list(map(str.strip, line.removesuffix("|").split("|")))
    return [_without_bar(cell).strip() for cell in _CELL_OR_BAR.findall(line) if cell]


def split_row(line: str) -> list[str]:
    """A row's cells as plain text."""
    if "\\" in line or "`" in line or "&" in line or "~~" in line or "</" in line:
        return [unescape_markdown(without_struck(cell).strip()) for cell in raw_cells(line)]
    return raw_cells(line)


def with_cells(line: str, cells: Mapping[int, str]) -> str:
    """A row without its ending, with some cells replaced. The others keep their bytes."""
    line = line.rstrip("\r\n")
    if (lacking := max(cells, default=0) + 1 - len(raw_cells(line))) > 0:
        line = with_more_cells(line, [""] * lacking)
    body = line.lstrip().removeprefix("|")
    parts = [part for part in _CELL_OR_BAR.findall(body) if part]
    for index, text in cells.items():
        old = _without_bar(parts[index])
        parts[index] = (
            f" {text} ".ljust(len(old) if old.endswith("  ") else 0) + parts[index][len(old) :]
        )
    return line[: len(line) - len(body)] + "".join(parts)


def with_more_cells(line: str, cells: Iterable[str]) -> str:
    """A row without its ending, and with these cells, escaped already, after its last."""
    line = line.rstrip()
    return (f"{line} " if _without_bar(line) == line else line[:-1]) + table_row(cells)


def table_row(cells: Iterable[str]) -> str:
    """A row of these cells, which must be escaped already."""
    return f"| {' | '.join(cells)} |"


def table_head(titles: Sequence[str]) -> list[str]:
    return [table_row(titles), "|" + "---|" * len(titles)]


def _with_plain_spaces(text: str) -> str:
    """Replace no-break spaces in headings. One after the `#` would hide the whole section."""
    if "\u00a0" not in text:
        return text
    return _HEADING_LINE.sub(lambda heading: heading[0].replace("\u00a0", " "), text)


def _without_bar(cell: str) -> str:
    body = cell[:-1]
    escaped = (len(body) - len(body.rstrip("\\"))) % 2
    return body if cell.endswith("|") and not escaped else cell


def _table_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match a whole table as one token. The stock rule, with three a cell, is 30 times slower."""
    source, begins, ends = state.src, state.bMarks, state.eMarks
    if (
        start + 1 >= end
        or state.is_code_block(start)
        or "|" not in source[begins[start] : ends[start]]
    ):
        return False
    rule = source[begins[start + 1] : ends[start + 1]]
    if "|" not in rule or not all(_RULE_CELL.fullmatch(cell) for cell in split_row(rule)):
        return False
    if not silent:
        stop = start + 2
        while stop < end and source.find("|", begins[stop], ends[stop]) >= 0:
            if source.startswith(("#", "<!--"), begins[stop]):
                break
            stop += 1
        state.push("table", "table", 0).map = [start, stop]
        state.line = stop
    return True


def _html_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match HTML so that only a comment hides the lines below it, and `<summary>` does not."""
    from markdown_it.rules_block import html_block

    if state.src.startswith("<!--", state.bMarks[start] + state.tShift[start]):
        return html_block(state, start, end, silent)
    is_tag = html_block(state, start, end, True)
    if is_tag and not silent:
        state.line = start + 1
    return is_tag


def _limits_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Raise LimitError at a block that is nested too deeply, or is one too many."""
    state.env["blocks"] += 1
    if state.level > limits.NESTING:
        problem = f"lists or quotes are nested over the limit of {limits.NESTING} levels"
        raise LimitError(problem, "Flatten them.", state.env["document"].where(start))
    if state.env["blocks"] > limits.MARKDOWN_BLOCKS:
        problem = f"is over the limit of {limits.MARKDOWN_BLOCKS:,} headings, paragraphs and tables"
        raise LimitError(problem, "Trim or split it.", state.env["document"].where(start))
    return False


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt  # a check with no home has no Markdown to read

    # At its own limit on nesting the parser drops the rest of the file, so ours must come first.
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * limits.NESTING})
    parser.disable(["inline", "text_join", "reference"])
    parser.block.ruler.before("code", "limits", _limits_rule)
    parser.block.ruler.before("code", "whole_table", _table_rule, {"alt": ["paragraph"]})
    parser.block.ruler.at("html_block", _html_rule, {"alt": ["paragraph", "blockquote"]})
    return parser
