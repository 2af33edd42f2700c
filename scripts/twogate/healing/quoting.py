"""Quoting text from logs and models in a commit or pull request, where it must stay text."""

import re

from twogate.base.secrets import mask
from twogate.base.text import escape_markdown_line, one_line

_JOINER = "\u2060"  # invisible
# GitHub would notify `@name`, close an issue for `fixes #12`, and skip checks for `[skip ci]`.
_ACTIVE = re.compile(r"@(?=\w)|#(?=\d)|/issues/(?=\d)|\bGH-(?=\d)|\[(?=(?:skip|no|ci) )", re.I)


def inert(text: str) -> str:
    """The text masked and on one line, such that GitHub takes no action on it."""
    return _ACTIVE.sub(rf"\g<0>{_JOINER}", one_line(mask(text)))


def quoted(text: str) -> str:
    """The text made inert, and escaped for Markdown even at the start of a line."""
    return escape_markdown_line(inert(text))


def sentence(text: str) -> str:
    return quoted(text if text.rstrip().endswith((".", "?", "!", "…")) else f"{text.rstrip()}.")
