"""A healthcheck's gates, thresholds and chronic entries as alerting rules.

Each rule holds its own query, so none waits for another's result.
"""

import re
from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np

from twogate.base.times import DAY
from twogate.detect.scan import persistence_of
from twogate.judge.alarms import BURNS, FORECASTS_S
from twogate.judge.signals import silence_limit_s
from twogate.model.components import component_of, labels_of, route_labels, template_labels
from twogate.model.conditions import Condition
from twogate.model.kinds import WHOLES
from twogate.model.series import FULL_ROOM
from twogate.setup.export.expressions import (
    COMPONENT,
    HEALTHCHECK,
    IMPACT,
    KIND,
    TEST,
    Expressions,
    Service,
    Watched,
    during,
    newest,
    shared_labels,
    steps,
)
from twogate.setup.export.handover import SLOWEST_INTERVAL_S, Rule, by_labels, lookup
from twogate.setup.export.limits import USUAL, Slots, sides_of, whole_of
from twogate.sources.backend import quoted

STALE_AT = "stale_at"

_FINDING = "TwogateFinding"
PAST = {"high": ">", "low": "<"}


def stale_alert(service: Service, slots: Slots) -> Rule:
    own = {HEALTHCHECK: service.name}
    fresh = f"({lookup(STALE_AT, own, slots, service.good_for_s)}) >= time()"
    summary = "has stale bands, or none: run twogate refresh, and export again"
    return _alert("TwogateStale", f"absent({fresh})", own, summary, 2 * SLOWEST_INTERVAL_S)


class Alerts:
    """The rules of one metric."""

    def __init__(self, service: Service, watched: Watched) -> None:
        self.service, self.watched = service, watched
        self.metric, self.step_s = watched.metric, watched.step_s
        self.terms = Expressions(service, watched)
        self.value, self.on = self.terms.value, self.terms.on

    def __iter__(self) -> Iterator[Rule]:
        metric, needed = self.metric, persistence_of(self.metric, self.step_s)
        for side in sides_of(metric) if self.watched.subjects else ():
            beyond = f"{self.value} {PAST[side]} {self.on} group_left () {self.terms.number(side)}"
            if (whole := whole_of(metric)) and (side == "high") == (metric.kind == "errors"):
                beyond += f"\nand {self.terms.beyond_chance(whole, needed)}"
            yield self._finding(f"{side} band", side, beyond, needed, metric.role == "impact")
        named: dict[Condition, list[str]] = {}
        for rule in self.service.rules.thresholds:
            if values := self.terms.named_by(rule.subject, rule.condition):
                named.setdefault(rule.condition, []).append(values)
        for limit, all_values in named.items():
            breach = "\nor ".join(
                f"{v} {limit.op} {limit.limit!r}" for v in dict.fromkeys(all_values)
            )
            samples = ceil(limit.for_s / self.step_s) + 1
            yield self._finding(f"threshold {limit}", limit.side, breach, samples)
        yield from self._capacity(needed)
        yield from self._burn()
        yield from self._unjudged()

    def _capacity(self, samples: int) -> Iterator[Rule]:
        metric, side = self.metric, "low" if self.metric.worse == "low" else "high"
        if other := self.service.metrics.get(metric.limit_metric):
            shared = by_labels(shared_labels(self.watched, other))
            limit = f"on {shared} group_left () (sum by {shared} ({newest(other)}) > 0)"
        elif metric.limit is not None:
            limit = repr(metric.limit)
        else:
            return
        full = f"{self.value} / {1 - FULL_ROOM} >= {limit}"
        if side == "low":  # it measures what is left
            size = WHOLES.get(metric.unit) or f"max_over_time({steps(self.watched, DAY)})"
            full = f"{self.value} - {FULL_ROOM} * {size} <= {limit}"
        yield self._finding("full", side, f"{self.value} and {full}", samples)
        if not self.watched.subjects:
            return
        unusual = f"{self.value} {PAST[side]} {self.on} group_left () {self.terms.number(USUAL)}"
        for span_s, ahead_s in FORECASTS_S[:-1]:
            # The last third of the time must point the same way, as it does not after one jump.
            third_s = max(span_s // 3, 2 * self.step_s)
            soon = "\nand ".join(
                f"predict_linear({steps(self.watched, s)}, {a}) {PAST[side]} {limit}"
                for s, a in ((3 * third_s, ahead_s), (third_s, 2 * ahead_s))
            )
            filling = f"{unusual}\nand {soon}\nunless {full}"
            lasts = third_s // self.step_s + 1
            yield self._finding(f"full within {ahead_s // 3600}h", side, filling, lasts)

    def _burn(self) -> Iterator[Rule]:
        metric, whole = self.metric, self.metric.bounds[1]
        if metric.objective is not None and whole < np.inf:
            allowed = 1 - metric.objective
            burns = [
                " and ".join(
                    f"{self.terms.failing(self.terms.mean(s), whole)} >= {rate * allowed:.9g}"
                    for s in windows_s
                )
                for rate, *windows_s in BURNS
            ]
            side = "high" if metric.kind == "errors" else "low"
            burning = f"{self.value} and (\n" + "\nor ".join(burns) + "\n)"
            yield self._finding("burn rate", side, burning, 1)

    def _unjudged(self) -> Iterator[Rule]:
        value, silence_s = (
            newest(self.watched),
            silence_limit_s(self.step_s, self.service.rules.check),
        )
        summary = "has no baseline: run twogate refresh, and export again"
        unlearned = f"{value} unless {self.on} {self.terms.number()}"
        yield self._alert("TwogateNoBaseline", unlearned, {}, summary, silence_s)
        if self.metric.sparse:
            return
        # A route may have no requests, so it is enough that another of its service has samples.
        routes = {label for subject in self.watched.subjects for label in route_labels(subject)}
        whole = by_labels([label for label in self.watched.labels if label not in routes])
        gone = f"max by {whole} ({self.terms.number()}) unless on {whole} {value}"
        gone = gone if self.watched.subjects else f"absent({value})"
        if self.terms.volume:  # with no events, a ratio is 0/0
            shared = by_labels(
                [k for k in shared_labels(self.watched, self.terms.volume) if k not in routes]
            )
            gone += f"\nand on {shared} {self.terms.events()} >= {self.terms.enough()}"
        if self.metric.expect:
            gone += f"\nand on () {during(self.metric.expect.cover, self.service.at, 0)}"
        yield self._alert("TwogateUnknown", gone, {}, "has no samples", silence_s)

    def _finding(self, test: str, side: str, past: str, samples: int, hurts: bool = True) -> Rule:
        for_s = (samples - 1) * self.step_s
        if self.service.good_for_s is None and "band" in test and self.step_s > SLOWEST_INTERVAL_S:
            for_s = max(for_s, 3 * SLOWEST_INTERVAL_S)  # until the new hour's numbers are stored
        return self.finding(test, side, past, for_s, hurts)

    def finding(self, test: str, side: str, past: str, for_s: float, hurts: bool = True) -> Rule:
        """Returns the alert for `past` holding that long, unless a chronic entry mutes it."""
        for entry in self.service.rules.chronic:
            ceiling = entry.ceiling
            if (
                ceiling
                and ceiling.side == side
                and (muted := self.terms.named_by(entry.subject, ceiling))
            ):
                if entry.when:  # as in a check, one short sample over the edge is a stray
                    grace_s = 2 * self.step_s * (self.step_s < self.watched.slots.length_s)
                    muted += f" and on () {during(entry.covers, self.service.at, grace_s)}"
                if entry.expires is not None:
                    muted += f" and on () vector(time()) < {entry.expires:.0f}"
                past = f"({past})\nunless ({muted} unless {self.terms.held(ceiling)})"
        if not hurts:
            felt = f'alertname="{_FINDING}", {HEALTHCHECK}={quoted(self.service.name)}'
            felt += f', {IMPACT}="true", alertstate="firing"'
            together_s = max(self.service.rules.check.together_s, 2 * self.watched.interval_s)
            past = f"({past})\nand on () last_over_time(ALERTS{{{felt}}}[{together_s:.0f}s])"
        shown = "humanizePercentage" if self.metric.unit == "ratio" else "humanize"
        labels = {TEST: test, IMPACT: str(hurts).lower()}
        return self._alert(
            _FINDING, past, labels, f"is at {{{{ $value | {shown} }}}} ({test})", for_s
        )

    def _alert(
        self, name: str, expression: str, labels: Mapping[str, str], summary: str, for_s: float
    ) -> Rule:
        # Half an interval less, so that a tick that comes a moment early does not cost a step.
        for_s -= self.watched.interval_s / 2
        alert = _alert(name, expression, self.terms.own, summary, for_s)
        alert["labels"] |= {KIND: self.metric.kind, **labels}
        if component := _component(self.watched):
            alert["labels"][COMPONENT] = component
            alert["annotations"]["summary"] = f"{component}: {_plain(self.metric.name)} {summary}"
        if self.metric.runbook:
            alert["annotations"]["runbook_url"] = _plain(self.metric.runbook)
        return alert


def _component(watched: Watched) -> str:
    """Returns the series' component, as a template of the alert's labels."""
    template, subject = watched.metric.component, next(iter(watched.subjects), watched.metric.name)
    if not template and (found := component_of(subject)):
        fits = (f"{{{k}}}" for k in watched.labels if component_of(subject, f"{{{k}}}") == found)
        template = next(fits, "" if labels_of(subject) else found)

    def filled(label: str) -> str:
        cut = "^.*/|:[0-9]+$" if label.endswith("job") else ":[0-9]+$"
        return f'{{{{ index $labels {quoted(label)} | reReplaceAll "{cut}" "" }}}}'

    fields = {f"{{{label}}}": filled(label) for label in template_labels(template)}
    return "".join(fields.get(each) or _plain(each) for each in re.split(r"(\{[^{}]+\})", template))


def _alert(name: str, query: str, own: Mapping[str, str], summary: str, for_s: float) -> Rule:
    labels = {label: _plain(value) for label, value in own.items()}
    lasting = (
        {"for": f"{for_s * 1000:.0f}ms" if for_s % 1 else f"{for_s:.0f}s"} if for_s > 0 else {}
    )
    annotations = {"summary": f"{' / '.join(labels.values())} {summary}"}
    return {"alert": name, "expr": query, **lasting, "labels": labels, "annotations": annotations}


def _plain(text: str) -> str:
    """Returns text with `{` escaped, since a ruler runs labels and annotations as templates."""
    return text.replace("{", '{{ "{" }}')
