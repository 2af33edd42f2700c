"""A document's fenced `toml` blocks, read in order as one table that knows its line numbers."""

import re
import tomllib
from collections import Counter
from collections.abc import Collection, Sequence

from twogate.base import limits
from twogate.base.errors import LimitError
from twogate.base.markdown import Document, Fence, fenced_lines
from twogate.base.reading import is_too_deep
from twogate.base.settings import Settings

_NAME = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"{_NAME}(?:\s*\.\s*{_NAME})*"
_HEADER = re.compile(rf"\s*(\[\[?)\s*({_DOTTED})\s*\]")
_KEY = re.compile(rf"\s*({_DOTTED})\s*=")
# The parser takes the square of a dotted key's length, so a long one must not reach it.
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])\s*+(?>{_NAME}\s*\.\s*){{{limits.NESTING}}}")
_SETTING_LINE = re.compile(
    r"""\s*+(?:\[\[? *+(\w++)[\w.-]*+ *+\]\]?\s*+(?:#|$|\w++ *+=)|(\w++) += +["'\[{\d])"""
)
# What may stand before a setting that was typed as Markdown: a bullet, a quote, a tag or a fence.
_MARKUP = re.compile(r"(?:[\s>]|[-*+] |<\w++>|```\w*+)*+")
_EXAMPLE_LANGUAGES = ("text", "markdown", "md", "python", "sh", "bash", "console", "sql")
_TOO_DEEP = f"the TOML is nested over the limit of {limits.NESTING} levels"
_AT_LINE = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)


def toml_fences(document: Document, keys: Collection[str] = ()) -> list[Fence]:
    """The `toml` blocks, and those with no language that set one of `keys` or open its table."""
    return [
        fence
        for fence in document.fences
        if fence.language.strip("{.}") == "toml"
        or (not fence.language and any(_names_one(n, keys) for n in fence.content.split("\n")))
    ]


def refuse_stray_toml(document: Document, fences: Sequence[Fence], keys: Collection[str]) -> None:
    """Raise InputError for a table or one of `keys` that stands where it would not be read."""
    examples = [fence for fence in document.fences if fence.language in _EXAMPLE_LANGUAGES]
    skipped = fenced_lines((*fences, *examples)).union(*document.comments)
    for number, line in enumerate(document.lines):
        bare = _MARKUP.sub("", line.replace("\\", ""), count=1).rstrip()
        if bare.count("`") == 2 and bare[0] == bare[-1] == "`":  # not a sentence that quotes one
            bare = bare[1:-1]
        if number not in skipped and _names_one(bare, keys):
            remedy = "Put it in a ```toml block. If it is only an example, use a ```text block."
            raise document.error(number, "this is not in a toml block, so it is not read", remedy)


def _names_one(line: str, keys: Collection[str]) -> bool:
    found = _SETTING_LINE.match(line)
    name = (found[1] or found[2]).lower() if found else ""
    return name in keys or name.removesuffix("s") in keys


def read_toml(document: Document, fences: Sequence[Fence]) -> Settings:
    # Each block stays on its own lines, so that the parser's line numbers are the file's.
    lines = [""] * (fences[-1].stop if fences else 0)
    for fence in fences:
        content = fence.content.split("\n")[:-1]
        lines[fence.start + 1 : fence.start + 1 + len(content)] = content
    first = fences[0].start if fences else 0
    for number, written in enumerate(lines):
        if written.count(".") >= limits.NESTING and _LONG_KEY.search(written):
            raise LimitError(_TOO_DEEP, "Simplify it.", document.where(number))
    try:
        values = tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        found = _AT_LINE.fullmatch(str(error))
        line = int(found[2]) - 1 if found and found[2] else fences[-1].stop - 2
        problem = f"invalid TOML ({found[1] if found else error})"
        remedy = 'Fix that line; text goes in straight double quotes, as in name = "api".'
        raise document.error(line, problem, remedy) from None
    except RecursionError:
        raise LimitError(_TOO_DEEP, "Simplify it.", document.where(first)) from None
    except ValueError:
        raise document.error(first, "the TOML holds too long a number", "Shorten it.") from None
    if is_too_deep(values):
        raise LimitError(_TOO_DEEP, "Simplify it.", document.where(first))
    places = {path: document.where(line) for path, line in _key_lines(lines).items()}
    return Settings(values, document.where(first), places)


def _key_lines(lines: Sequence[str]) -> dict[str, int]:
    """Paths such as `metric.0.role`, each with the line that first names it."""
    found: dict[str, int] = {}
    arrays = Counter[str]()
    table, in_string = "", False
    for number, line in enumerate(lines):
        if not in_string and (header := _HEADER.match(line)):
            table = ""
            names = _names(header[2])
            for depth, name in enumerate(names, 1):
                table += name
                found.setdefault(table, number)
                if header[1] == "[[" and depth == len(names):
                    arrays[table] += 1
                table += f".{arrays[table] - 1}." if table in arrays else "."
            found.setdefault(table[:-1], number)
        elif not in_string and (key := _KEY.match(line)):
            found.setdefault(table + _names(key[1])[0], number)
        in_string ^= bool((line.count('"""') + line.count("'''")) % 2)
    return found


def _names(dotted: str) -> list[str]:
    return [name.strip("\"'") for name in re.findall(_NAME, dotted)]
