"""Trying an eval's checks on one output."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from twogate.analysis.healing.checks import Check, Eval, exact_failure
from twogate.documents.eval_results import Verdict
from twogate.errors import InputError
from twogate.llm import Model, NoAnswer, ask
from twogate.llm.agent import Waiting
from twogate.llm.requests import judge_request
from twogate.system.secrets import mask
from twogate.text import one_line

_CHECK_LIMIT_S = 5.0


@dataclass(frozen=True)
class Mark:
    """How one output did. With none of these set, it passed every check."""

    failure: str = ""
    undecided: str = ""  # a model was to judge, and has not
    left_out: bool = False  # there is no model to judge


@dataclass
class Examiner:
    skill: str
    model: Model | None
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    trouble: NoAnswer | None = None  # once the model is unreachable it is not asked again
    waiting: bool = False

    def mark(self, spec: Eval, output: str) -> Mark:
        """Exact checks go first, so an output that fails one costs no call."""
        for check in spec.checks:
            if not check.judged:
                with _time_limit(spec, check):
                    if found := exact_failure(check, output):
                        return Mark(f"{check} ({mask(found)})")
        marks = [self._judge(check, output) for check in spec.checks if check.judged]
        return max(marks, key=lambda m: (m.failure, m.undecided, m.left_out), default=Mark())

    def _judge(self, check: Check, output: str) -> Mark:
        request = judge_request(self.skill, check.value, output)
        if request.id not in self.verdicts:
            if self.model is None:
                return Mark(left_out=True)
            if self.trouble:
                return Mark(undecided=self.trouble.reason)
            try:
                answer = ask(self.model, request)
            except Waiting:
                self.waiting = True
                return Mark(undecided="it awaits your answer")
            except NoAnswer as failure:
                self.trouble = failure if failure.unreachable else None
                return Mark(undecided=failure.reason)
            self.verdicts[request.id] = answer["holds"], one_line(mask(answer["reason"]), 200)
        holds, reason = self.verdicts[request.id]
        return Mark() if holds else Mark(f"{check} ({reason.rstrip('.')})")


@contextmanager
def _time_limit(spec: Eval, check: Check) -> Iterator[None]:
    """A regular expression can take for ever, and only a signal interrupts one."""
    if not hasattr(signal, "SIGVTALRM") or threading.current_thread() != threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        problem = f"in the eval {spec.name}, '{check}' took over {_CHECK_LIMIT_S:g} s"
        raise InputError(problem, "Simplify the expression.")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CHECK_LIMIT_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
