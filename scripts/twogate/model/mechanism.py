"""What logs, spans and unwatched metrics show of how a component went wrong."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from twogate.model.changes import Call

MechanismKind: TypeAlias = Literal[
    "line",  # a log line; `now` and `usual` are lines a minute
    "line-in-call",  # a log line; they are the shares of an operation's calls that write it
    "step",  # a child span; they are the shares of an operation's calls that have it
    "failure",  # an error status; they are the shares of an operation's calls that end in it
    "wait",  # the time that a call spends outside both caller and callee, in seconds
    "work",  # a component's own time for each request, in seconds
    "metric",  # a series; they are in its `unit`
    "down",  # it does not answer, or has stopped reporting
]
ErrorKind: TypeAlias = Literal[
    "",  # its words do not say
    "reply",  # something that it called answered with an error
    "wait",  # something that it called did not answer
    "pool",  # it found no free connection in its own pool
    "defect",  # it arose in the component itself, as most exceptions do
]

_WITH_A_DIGIT = re.compile(r"(?<![\w.:-])[\w.:-]*\d[\w.:-]*")


@dataclass(frozen=True)
class Mechanism:
    """One thing that a component does differently since the trouble began."""

    component: str
    kind: MechanismKind
    what: str  # a real log line, a span's name or a series; secrets are masked
    now: float
    usual: float
    size: float  # on the scale of a metric's move: 0.7 is noticeable, and 2.5 is plain
    count: float = 0  # lines, or calls of the operation, since the trouble began
    operation: str = ""
    link: Call | None = None  # the call that waits, or whose callee an error names
    is_error: bool = False  # it complains of something, and is more frequent than it was
    error_kind: ErrorKind = ""
    is_idle: bool = False  # a metric of connections that clients hold and do not use
    is_repeated: bool = False  # about the calls that have the line or step twice or more
    unit: str = ""

    @property
    def source(self) -> Literal["log", "span", "metric"]:
        if self.kind in ("metric", "down"):
            return "metric"
        return "log" if self.kind in ("line", "line-in-call") else "span"

    @property
    def is_time(self) -> bool:
        return self.kind in ("wait", "work")

    @property
    def is_waiting(self) -> bool:
        """Whether it is an error about something else that the component needs."""
        return self.error_kind in ("reply", "wait", "pool")

    @property
    def is_telling(self) -> bool:
        """Whether it says how things went wrong. A series that merely moved may only follow."""
        return self.kind != "metric" or self.is_error or self.is_idle

    @property
    def signature(self) -> str:
        """What stays the same when it comes back: whose it is, and its text without numbers."""
        what = self.what or " ".join([self.kind, *(self.link or ()), self.operation]).strip()
        return f"{self.component}: {_WITH_A_DIGIT.sub('#', what)[:120].strip()}"

    @property
    def blamed(self) -> str:
        """The component that it points to: its own, or the callee that its error names."""
        return self.link[1] if self.link and self.is_error else self.component

    @property
    def changed(self) -> float:
        """How many lines or calls differ from what history would have given."""
        if self.kind == "line":
            return self.count * abs(1 - self.usual / self.now) if self.now else self.usual
        return self.count * abs(self.now - self.usual)


@dataclass(frozen=True)
class Evidence:
    """All that the logs and spans show of the trouble that began at `since`."""

    since: float = 0
    mechanisms: tuple[Mechanism, ...] = ()
    calls: tuple[Call, ...] = ()  # those that spans show
    notes: tuple[str, ...] = ()  # what could not be read

    @property
    def blamed(self) -> set[Call]:
        """Each caller whose errors plainly name a callee, with that callee."""
        return {m.link for m in self.mechanisms if m.link and m.is_error and m.size > 1}


NO_EVIDENCE = Evidence()
