"""Front matter, one field at a time: agents often write it as invalid YAML, and one bad line
must neither hide the others nor be rewritten."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from textwrap import dedent

from twogate.base.markdown import front_matter_length, line_ending, split_lines
from twogate.base.text import FieldValue, unescape_markdown

_KEY = re.compile(r"([A-Za-z_][\w-]*)[ \t]*:(?!//)")
_COMMENT = re.compile(r"(?:^|\s)#(?:\s.*)?$")  # not `#12`, which people mean as a number
_NULLS = ("", "~", "null", "Null", "NULL")
_WORDS = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
_PLAIN = re.compile(r"[A-Za-z][\w./-]*(?::[\w./-]+)*", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", re.ASCII)
_LONGEST_YAML = 1 << 20
_LONGEST_PLAIN_KEY = 1000  # YAML wants a `?` before a key of over 1,024 characters
_RULE = re.compile(r"\s*(?:_{3,}+|\*{3,}+|-{3,}+)\s*")
# Once flattened, a quoted text has lost its escapes, so only what follows shows where it ends.
_FLAT_PART = re.compile(
    r"""(?<=[\[{ ])"(?P<quoted>.*?)(?:"(?=[\]}]?(?: [a-z_]+:(?: |$)| \0|$)|[,:] )|$)"""
    r"|(?<![^ ])(?<!: )(?P<key>[a-z_]++):(?= |$)|(?P<bracket>(?<=: )[\[{]|[\]}](?= |$))"
)


@dataclass(frozen=True)
class FrontMatter:
    """A file's fields and body. Values hold only text, so `no` and `1.10` stay as typed."""

    fields: Mapping[str, FieldValue]
    body: str
    metadata: Mapping[str, FieldValue]  # the fields under `metadata`, where skills keep theirs


def read_front_matter(text: str, *, required: bool = False) -> FrontMatter:
    """Split any text into fields and body. If `required`, the `---` lines may be missing."""
    lines = split_lines(restored(text.removeprefix("\ufeff")))
    length = front_matter_length(lines)
    spans = field_lines(lines, length - 1 if length else len(lines) * required)
    nested = spans.get("metadata", range(0))
    inner = split_lines(dedent("".join(lines[nested.start + 1 : nested.stop])))
    fields = _values(lines, spans)
    inline = fields.get("metadata")
    metadata = _values(inner, field_lines(inner, len(inner)))
    return FrontMatter(
        fields, "".join(lines[length:]), metadata or (inline if isinstance(inline, dict) else {})
    )


def restored(text: str) -> str:
    """The text with its front matter put back, if a Markdown formatter has flattened it.

    Plain mdformat takes the first `---` for a rule and the second for a heading's underline. It
    writes a line of underscores, and then all the fields as one heading or paragraph.
    """
    if not text.startswith(("___", "***")):
        return text
    lines = split_lines(text)
    ends = (n for n, line in enumerate(lines) if n and (_RULE.fullmatch(line) or line[:3] == "## "))
    end = next(ends, 0)
    kept = lines[1:end] if _RULE.fullmatch(lines[end]) else lines[1 : end + 1]
    words = (re.sub(r"^\s*[-*] ", "\0", line.removeprefix("## ")).strip() for line in kept)
    flat = unescape_markdown(" ".join(filter(None, words)))
    if not (_RULE.fullmatch(lines[0]) and _KEY.match(flat)):
        return text
    front = f"---{_unflattened(flat)}\n---\n".replace("\n", line_ending(text))
    return front + "".join(lines[end + 1 :])


def listed(value: FieldValue) -> tuple[str, ...]:
    """The distinct names in a field that is a list, or one line with commas."""
    if isinstance(value, str):
        value = [name.strip(" '\"`") for name in value.strip("[]").split(",")]
    return tuple(dict.fromkeys(name for name in value or () if name))


def field_lines(lines: Sequence[str], stop: int) -> dict[str, range]:
    """The lines of each field before line `stop`. As in YAML, the last of a repeated key wins."""
    spans: dict[str, range] = {}
    key = ""
    for number, line in enumerate(lines[:stop]):
        if found := _KEY.match(line):
            key = found[1].lower()
            spans[key] = range(number, number + 1)
        elif key and line.strip() and line.startswith((" ", "\t", "- ", "]", "}")):
            spans[key] = range(spans[key].start, number + 1)
    return spans


def read_value(lines: Sequence[str]) -> FieldValue:
    """The value of the field that these lines hold."""
    written = "".join(lines).partition(":")[2]
    if len(lines) > 1 or written.lstrip().startswith(("[", "{", '"', "'")):
        parsed = _as_yaml(written)
        if parsed is not None:
            return parsed
        if items := re.findall(r"(?m)^[ \t]*- +(\S.*)", written):
            return [item.strip() for item in items]
    plain = _COMMENT.sub("", " ".join(written.split()))
    return None if plain in _NULLS else plain


def field_line(key: str, value: FieldValue) -> str:
    """One line of valid YAML that reads back as exactly `value`."""
    if value is None:
        return f"{key}: null"
    if isinstance(value, str):
        return f"{key}: {value if _TIME.fullmatch(value) else _scalar(value)}"
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{_key(name)}: {_scalar(item)}" for name, item in value.items())
        return f"{key}: {{{pairs}}}"
    return f"{key}: [{', '.join(map(_scalar, value))}]"


def _values(lines: Sequence[str], spans: Mapping[str, range]) -> dict[str, FieldValue]:
    return {key: read_value(lines[span.start : span.stop]) for key, span in spans.items()}


def _unflattened(flat: str) -> str:
    """Each field on a line of its own again. A NUL marks where a list item began."""
    inside = False

    def part(found: re.Match[str]) -> str:
        nonlocal inside
        if found["bracket"]:
            inside = found["bracket"] in "[{"
        elif found["quoted"] is not None:
            return _quoted(found["quoted"])
        return f"\n{found[0]}" if found["key"] and not inside else found[0]

    return _FLAT_PART.sub(part, flat).replace("\0", "\n  - ").replace(" \n", "\n")


def _as_yaml(written: str) -> FieldValue:
    import yaml

    if len(written) > _LONGEST_YAML:
        return None
    try:
        # This loader makes nothing but text, lists and mappings, so `no` stays a skill's name.
        value = yaml.load(f"value: {written}", yaml.BaseLoader)["value"]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    if isinstance(value, dict):
        return {name: item for name, item in value.items() if isinstance(item, str)}
    if isinstance(value, list):
        return [item for item in value if isinstance(item, str)]
    return str(value).rstrip("\n")


def _key(text: str) -> str:
    written = _scalar(text)
    return written if len(written) <= _LONGEST_PLAIN_KEY else f"? {written} "


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) and text.lower() not in _WORDS else _quoted(text)


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'
