"""Walking traces, for the calls between services, the time that each loses and its steps."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from twogate.evidence.lines import Pattern
from twogate.evidence.peers import Peers
from twogate.evidence.periods import Periods
from twogate.evidence.span_files import Span
from twogate.evidence.steps import Step, Steps
from twogate.evidence.timing import Timing
from twogate.model.changes import Call
from twogate.model.mechanism import Mechanism

Trace = Mapping[str, Span]  # by the spans' ids

_ID = re.compile(r"\b(?:[0-9a-f-]{12,}|\d+)\b")  # as in the name `GET /items/13`
_LONGEST_NAME = 600
_FEW = 10  # lines


class Walk:
    """What some traces show, with the log lines that carry their spans' ids."""

    def __init__(
        self, traces: Sequence[Trace], patterns: Sequence[Pattern], periods: Periods, peers: Peers
    ) -> None:
        starts = [min(span.start for span in trace.values()) for trace in traces]
        self.calls: set[Call] = set()
        self._peers, self._timing, self._steps = peers, Timing(periods), Steps(periods, starts)
        self._written = defaultdict[str, list[Step]](list)  # by the id of the span
        self._logged_from: dict[str, float] = {}  # when each service's log begins
        self.joined = _joinable(patterns, traces, periods)  # judged here, and not by the clock
        for pattern in self.joined:
            step = Step("line-in-call", pattern.template, pattern.callee, pattern.is_complaint)
            self._steps.examples[pattern.component, step] = pattern.example
            for span_id in pattern.spans:
                self._written[span_id].append(step)
            first = self._logged_from.get(pattern.component, math.inf)
            self._logged_from[pattern.component] = min(first, *pattern.times)
        for number, (trace, start) in enumerate(zip(traces, starts, strict=True)):
            self._walk(trace, number, start)

    def mechanisms(self) -> list[Mechanism]:
        return [*self._timing.losses(), *self._steps.changes()]

    def _walk(self, trace: Trace, number: int, start: float) -> None:
        children = defaultdict[str, list[Span]](list)
        for span in trace.values():
            children[span.parent].append(span)
        remote = {  # for each span that leads to another service, the first span there
            span.parent: span
            for span in trace.values()
            if (parent := trace.get(span.parent)) and parent.service != span.service
        }
        for span in trace.values():
            own, service = children.get(span.id, ()), span.service
            callee = remote[span.id].service if span.id in remote else ""
            if not own and span.peer:  # a database, or a callee that never answered
                callee = self._callee(span)
            if callee:
                self.calls.add((service, callee))
            is_entry = span.parent not in trace or trace[span.parent].service != service
            self._timing.add(service, callee, start, _own_time(span, own), bool(callee or is_entry))
            if callee and is_entry:
                self._timing.add(service, "", start, 0, 1)
            led_to = (remote.get(c.id, c) if c.service == service else c for c in own)
            steps = (
                [_child_step(service, child.service, child.name) for child in led_to] if own else []
            )
            steps += self._written.get(span.id, ())
            if span.error is not None and (callee or all(c.error is None for c in own)):
                steps.append(self._failure(span, callee))
            if span.end >= self._logged_from.get(service, 0):
                self._steps.add((service, _name(span.name)), number, start, steps)

    def _callee(self, span: Span) -> str:
        host, _, port = span.peer.rpartition(":")
        known = self._peers.at(host, port) if port.isdecimal() else self._peers.at(span.peer)
        callee = known or span.peer
        return callee if callee != span.service else ""

    def _failure(self, span: Span, callee: str) -> Step:
        callee = callee or self._peers.named_in(span.error or "", span.service)
        step = Step("failure", "", callee, is_complaint=True)
        if span.error:
            self._steps.examples[span.service, step] = span.error
        return step


@lru_cache(maxsize=1 << 12)
def _name(span_name: str) -> str:
    return _ID.sub("#", span_name[:_LONGEST_NAME])


@lru_cache(maxsize=1 << 12)
def _child_step(service: str, childs_service: str, name: str) -> Step:
    return Step(
        "step", _name(name) if childs_service == service else f"{childs_service} {_name(name)}"
    )


def _own_time(span: Span, children: Sequence[Span]) -> float:
    """Return its length less its children's. Lengths are compared, so clocks need not agree."""
    if not children:
        return max(0, span.end - span.start)
    covered, reached = 0.0, -math.inf
    for start, end in sorted((child.start, child.end) for child in children):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return max(0, span.end - span.start - covered)


def _joinable(
    patterns: Sequence[Pattern], traces: Iterable[Trace], periods: Periods
) -> set[Pattern]:
    """Return the patterns that carry span ids, of components whose logs can be set beside spans.

    That takes a whole log, not a sample, with lines in both periods, and spans for many of them.
    """
    wanted = {span_id for pattern in patterns for span_id in pattern.spans}
    known = {span_id for trace in traces for span_id in trace if span_id in wanted}
    found, in_trouble, sampled = Counter[str](), set(), set()
    for each in patterns:
        if min(each.times) <= periods.last:
            found[each.component] += sum(span_id in known for span_id in each.spans)
        if max(each.times) > periods.since:
            in_trouble.add(each.component)
        if max(each.weights) > 1:
            sampled.add(each.component)
    whole = {name for name in in_trouble - sampled if found[name] >= _FEW}
    return {each for each in patterns if each.component in whole and each.spans}
