"""A program that takes the message as its last argument, such as aeon's `./notify`."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from twogate.base.errors import SourceError
from twogate.base.programs import run_program
from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.base.text import one_line
from twogate.followup.channels.address import channel_key
from twogate.followup.channels.message import Message, limit_in

_LIMIT = 3900  # aeon's script splits a longer message for Telegram
_TIMEOUT_S = 60
# aeon's script takes a shorter message with one of these in it, as in FLAPPING or "latest",
# for a probe: it drops the message and exits 0.
_PROBE_LENGTH = 120
_PROBE_WORDS = re.compile("test|trace|ping|debug", re.IGNORECASE)
_FOOTER = "Sent by twogate. For the numbers behind this, run it again by hand."


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    folder: Path
    stdin: bool = False
    limit: int = _LIMIT
    timeout_s: float = _TIMEOUT_S

    @classmethod
    def read(cls, table: Settings, root: Path) -> "Command":
        table.allow(("type", "command", "folder", "stdin", "limit", "timeout"))
        arguments = table.texts("command")
        as_text = isinstance(table.values.get("command"), str)
        if not arguments or "\0" in "".join(arguments) or (as_text and " " in arguments[0]):
            remedy = 'No shell is used: write command = ["./notify", "--flag"].'
            raise table.error("command", "'command' must list a program and its arguments", remedy)
        folder = table.path("folder", root, ".")
        timeout_s = table.duration("timeout", _TIMEOUT_S)
        return cls(arguments, folder, table.flag("stdin"), limit_in(table, _LIMIT), timeout_s)

    @property
    def name(self) -> str:
        return self.arguments[0]

    @property
    def key(self) -> str:
        return channel_key("command", *self.arguments)

    def check(self) -> None:
        if not shutil.which(self._program()):
            remedy = "Check its path, and that it is executable."
            raise SourceError(f"{self.name} is not a program that can be run", remedy)

    def text(self, message: Message) -> str:
        text = message.fitted(self.limit)
        if len(text) < _PROBE_LENGTH and _PROBE_WORDS.search(text):
            text = f"{text}\n{_FOOTER}".ljust(_PROBE_LENGTH, ".")[: self.limit]
        return text

    def send(self, message: Message) -> None:
        self.check()
        text = self.text(message).encode()
        words: list[str | bytes] = [self._program(), *self.arguments[1:]]
        words += ["--severity", message.level] if self._takes_severity() else []
        words += [] if self.stdin else [text]
        ran = run_program(words, self.folder, text + b"\n" if self.stdin else b"", self.timeout_s)
        if ran.failure:
            said = one_line(mask(f"{ran.stderr} {ran.stdout}"), 200)
            problem = f"{self.name} {ran.failure}" + (f": {said}" if said else "")
            raise SourceError(problem, "" if ran.started else "A script needs a #! line.")

    def _takes_severity(self) -> bool:
        """Whether it is aeon's newer script, which drops a message with no `--severity` as `info`.

        Its older script would send the flag as the message.
        """
        script = Path(self._program())
        if not script.name.startswith("notify") or "--severity" in self.arguments:
            return False
        with suppress(OSError):
            return b"NOTIFY_MIN_SEVERITY" in script.read_bytes()
        return False

    def _program(self) -> str:
        return str(self.folder.absolute() / self.name) if "/" in self.name else self.name
