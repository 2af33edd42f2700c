"""Outside text, made fit for a page that may be shown on GitHub."""

import re

from twogate.system.secrets import mask
from twogate.text import escape_markdown, one_line

_JOINER = "\u2060"  # invisible
# GitHub would notify `@name`, close an issue for `fixes #12`, and skip checks for `[skip ci]`.
_ACTIVE = re.compile(r"@(?=\w)|#(?=\d)|/issues/(?=\d)|\bGH-(?=\d)|\[(?=(?:skip|no|ci) )", re.I)


def calm(text: str) -> str:
    """For plain text: a title or a commit's subject."""
    return _ACTIVE.sub(rf"\g<0>{_JOINER}", one_line(mask(text)))


def safe(text: str) -> str:
    """For Markdown, even at the start of a line."""
    return re.sub(r"^(\d+(?=[.)] )|(?=[#>+=-]))", r"\1\\", escape_markdown(calm(text)))


def sentence(text: str) -> str:
    return safe(text if text.rstrip().endswith((".", "?", "!", "…")) else f"{text.rstrip()}.")
