"""A notification, and how it is made to fit a channel without pinging anyone or adding markup."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.base.text import capped, one_line
from twogate.followup.trouble import SERIOUS

SHORTEST_LIMIT = 140
_GAP = "\u200b"  # a space of no width: people read through it, and chat servers do not
_DISARMED = (
    (re.compile(r"@(?=[\w&!])"), "@" + _GAP),
    (re.compile(r"<(?=[A-Za-z/!@#:?])"), "‹"),
    (re.compile(r"\](?=\()"), "] "),
    (re.compile(r"`"), "'"),
    (re.compile(r"\*"), "∗"),
    (re.compile(r"([_~|])(?=\1)"), r"\1" + _GAP),
)


@dataclass(frozen=True)
class Message:
    """`write(n)` gives plain text of at most n characters, by leaving out whole rows."""

    write: Callable[[int], str]
    severity: str = ""  # of the worst finding; empty when there is none
    details: Mapping[str, Any] = field(default_factory=dict)  # for a program to read
    title: str = "analytics"  # the same from an incident's first message to its all-clear
    all_clear: bool = False

    @property
    def level(self) -> Literal["critical", "warn", "success"]:
        """How grave it is. Nothing is merely `info`, which several services drop."""
        if self.all_clear:
            return "success"
        return "critical" if self.severity in SERIOUS else "warn"

    def fitted(self, limit: int, escape: Callable[[str], str] = str) -> str:
        """Returns its text within `limit`. Rows go before escaping, so no escape is cut in half."""
        room = limit
        while True:
            text = "\n".join(escape(disarm(line)) for line in self.write(room).split("\n"))
            length = len(text.encode("utf-16-le")) // 2  # as Telegram and Discord count
            if length <= limit or room <= 1:
                return text
            room = max(1, min(room - 1, int(room * (limit / length) ** 0.5)))


def disarm(line: str) -> str:
    """Returns one line that no chat service takes for a mention, a link with a label, or code."""
    line = one_line(mask(line))
    for pattern, replacement in _DISARMED:
        line = pattern.sub(replacement, line)
    return line


def whole_lines(lines: Sequence[str], limit: int) -> str:
    """Returns as many of the first lines as fit, and how many were left out."""
    for kept in range(min(len(lines), limit), 0, -1):
        if len(text := "\n".join(capped(lines, kept))) <= limit:
            return text
    return one_line(lines[0], limit)


def limit_in(table: Settings, default: int) -> int:
    return int(table.number("limit", default, minimum=SHORTEST_LIMIT))
