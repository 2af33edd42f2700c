"""Exporting healthchecks to a ruler: the rule file, and the learned numbers that it reads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from twogate.base.errors import InputError, SourceError
from twogate.base.text import one_line, suggested
from twogate.base.times import HOUR, WEEK, duration
from twogate.home.files import idle_entry_notes, read_home_files
from twogate.home.targets import Target, arguments_or_all, resolve
from twogate.judge.parts import is_retired, pod_labels
from twogate.judge.prepare import with_unit_and_bounds
from twogate.model.baseline import Baseline
from twogate.model.components import labels_of
from twogate.model.rules import metric_of
from twogate.model.series import Floats, Metric, Series
from twogate.setup.export.expressions import HEALTHCHECK, METRIC, WEEKS_AHEAD, Service, Watched
from twogate.setup.export.handover import (
    LONGEST_QUERY,
    SLOWEST_INTERVAL_S,
    Rule,
    recording_rules,
    remote_writes,
)
from twogate.setup.export.limits import Number, Slots, furthest, numbers_of
from twogate.setup.export.quick import open_ended, quick_alerts
from twogate.setup.export.rules import STALE_AT, Alerts, stale_alert
from twogate.sources.prometheus.promql import selects_many_names
from twogate.sources.prometheus.recent import COUNTED_S
from twogate.sources.prometheus.source import Prometheus

_RULES_A_GROUP, _GROUPS = 20, 70  # Mimir's default limits
_SERIES = 150_000  # and its limit on a tenant's active series
_SERIES_SHARE = 0.1  # of that: a push of more is warned of
_HEADER = f"""\
Written by `twogate export prometheus`. Edit the living files, and export again.

These rules leave out some of what `twogate check` does:
- frozen values, slow creep, faults that come and go, and small moves that last 18 hours;
- the allowance for a first weekend or weekday, and series that only move together;
- keeping a loss of traffic open through the night, when it lies inside its band;
- dismissed incidents, and chronic entries that hold only during releases;
- incidents, suspects and severities. Group alerts by twogate_healthcheck for one message.
The hours of a chronic entry are listed for {WEEKS_AHEAD} weeks. After that it mutes nothing."""


@dataclass
class Exported:
    groups: list[Rule] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    numbers: list[tuple[Prometheus, list[Number]]] = field(default_factory=list)  # to be pushed

    @property
    def text(self) -> str:
        import yaml

        class Dumper(yaml.SafeDumper):
            def ignore_aliases(self, data: object) -> bool:
                return True

        def text(dumper: yaml.SafeDumper, value: str) -> yaml.Node:
            return dumper.represent_scalar("tag:yaml.org,2002:str", value, "|" * ("\n" in value))

        Dumper.add_representer(str, text)
        remarks = [*_HEADER.split("\n"), *(f"Note: {one_line(note)}" for note in self.notes)]
        rules = yaml.dump({"groups": self.groups}, None, Dumper, sort_keys=False, width=1 << 30)
        return "".join(f"# {line}".rstrip() + "\n" for line in remarks) + rules

    def push(self, url: str, at: float) -> None:
        for source, numbers in self.numbers:
            for body in remote_writes(numbers, at):
                source.remote_write(url, body)


def export_prometheus(
    names: Sequence[str], home: Path | None, env: str, at: float, good_for_s: float | None
) -> Exported:
    """Returns the rules of these healthchecks or, with none, of all that read from Prometheus.

    With `good_for_s` the numbers for that long are kept apart, to be pushed.
    """
    targets = [resolve(name, home, env) for name in arguments_or_all(names, home, env)]
    chosen = {each.name: each for each in targets if each.healthcheck.source_type == "prometheus"}
    others = [each.name for each in targets if each.name not in chosen]
    if others and (names or not chosen):
        problem = f"{', '.join(others)} cannot be exported: the source is not Prometheus"
        raise InputError(problem, "Rules can only be made from PromQL queries.")
    exported = Exported()
    by_interval: defaultdict[int, list[Rule]] = defaultdict(list)
    in_the_file: list[Number] = []
    for target in chosen.values():
        source = Prometheus(target.healthcheck)
        service, numbers = _service(target, source, at, good_for_s, exported.notes)
        for watched in service.metrics.values():
            by_interval[watched.interval_s] += Alerts(service, watched)
        scraped = _scraped(service, source, exported.notes)
        for fine in scraped.metrics.values():
            for rule in quick_alerts(service, scraped, fine, numbers):
                by_interval[fine.step_s].append(rule)
        if numbers and numbers[-1].name == STALE_AT:
            by_interval[max(by_interval)].append(stale_alert(service, numbers[-1].slots))
        if good_for_s is None:
            in_the_file += numbers
        else:
            exported.numbers.append((source, numbers))
    title = f"twogate {next(iter(chosen))}" if len(chosen) == 1 else "twogate"
    shortest_s = min(*by_interval, SLOWEST_INTERVAL_S)
    exported.groups += _groups(f"{title} bands", shortest_s, [*recording_rules(in_the_file)])
    for seconds, rules in sorted(by_interval.items()):
        exported.groups += _groups(f"{title} {duration(seconds)}", seconds, rules)
    exported.notes += _beyond_default_limits(exported.groups, good_for_s is None)
    pushed = sum(len(number.values) for _, numbers in exported.numbers for number in numbers)
    if pushed > _SERIES_SHARE * _SERIES:
        exported.notes.append(
            f"--push adds {pushed:,} series, and Mimir allows a tenant {_SERIES:,} by default. "
            "Over that it refuses your own new series too. A shorter --good-for needs fewer"
        )
    return exported


def _service(
    target: Target, source: Prometheus, at: float, good_for_s: float | None, notes: list[str]
) -> tuple[Service, list[Number]]:
    home_files, healthcheck = read_home_files(target.home), target.healthcheck
    if not healthcheck.metrics:
        remedy = f"Add one with: {suggested('watch', target.name, 'METRIC')}"
        raise InputError(f"{target.name} has no metric to export", remedy)
    rules = home_files.rules(target)
    notes += idle_entry_notes(rules.chronic, at)
    learned: defaultdict[str, dict[str, Baseline]] = defaultdict(dict)
    for subject, baseline in sorted(home_files.baselines.baselines(target.name).items()):
        if not is_retired(subject, healthcheck):
            learned[metric_of(subject)][subject] = baseline
    volumes = {metric.volume for metric in healthcheck.metrics}
    metrics: dict[str, Watched] = {}
    numbers: list[Number] = []
    for metric in healthcheck.metrics:
        if metric.alert:
            continue  # it was imported from a rule that the ruler already has
        if selects_many_names(metric.query):
            problem = f"{metric.name} selects several metric names, which a rule cannot keep apart"
            raise metric.settings.error("query", problem, "Give each name its own [[metric]].")
        if not (baselines := learned[metric.name]):
            notes.append(
                f"{target.name} / {metric.name} has no baseline, so no band watches it; "
                f"run: {suggested('refresh', target.name)}"
            )
        metrics[metric.name] = watched = _watched(metric, source, baselines, at, good_for_s)
        own = {HEALTHCHECK: target.name, METRIC: metric.name}
        numbers += _numbers(watched, baselines, own, metric.name in volumes)
    if (refreshed := home_files.baselines.refreshed_at(target.name)) is not None:
        stale_at = np.array([refreshed + home_files.baselines.fresh_for_s])
        numbers.append(Number(STALE_AT, {HEALTHCHECK: target.name}, Slots(HOUR, 1, 0, 0), stale_at))
    muting = tuple(entry for entry in rules.chronic if entry.is_plain and not entry.why_idle(at))
    return Service(target.name, metrics, replace(rules, chronic=muting), at, good_for_s), numbers


def _scraped(service: Service, source: Prometheus, notes: list[str]) -> Service:
    """Returns the service with each query at the rate of its slowest scrapes, which are asked."""
    try:
        metrics = [each.metric for each in service.metrics.values()]
        found = source.scraped(metrics, service.at - COUNTED_S, service.at)
    except SourceError as error:
        notes.append(
            f"{service.name}'s rules wait for whole steps. Its scrape rate is unknown: {error}"
        )
        found = []
    fine = {
        metric.name: replace(
            service.metrics[metric.name],
            query=open_ended(source.query_of(metric)),
            step_s=source.step_s(metric),
        )
        for metric in sorted(found, key=source.step_s)
    }
    return replace(service, metrics=fine)


def _watched(
    metric: Metric,
    source: Prometheus,
    baselines: Mapping[str, Baseline],
    at: float,
    good_for_s: float | None,
) -> Watched:
    # A rule repeats its query, which would be thrice as long with what counts a new series' first
    # samples. Only the rules on single scrapes need those.
    step_s, query = source.step_s(metric), source.query_of(replace(metric, kind="other"))
    medians = np.array([baseline.pooled.median for baseline in baselines.values()] or [0.0])
    metric = with_unit_and_bounds(metric, Series(metric.name, metric, medians, medians))
    pods = {label for subject in baselines for label in pod_labels(subject, metric)}
    labels = sorted({label for subject in baselines for label in labels_of(subject)} - pods)
    # Numbers in the file repeat each week. Pushed ones also cover the hour that has begun.
    span_s = WEEK if good_for_s is None else good_for_s + max(step_s, HOUR)
    slots = Slots.covering(at, span_s, step_s, metric.calendar.zone)
    return Watched(
        metric, query, step_s, list(baselines), labels, slots, min(step_s, SLOWEST_INTERVAL_S)
    )


def _numbers(
    watched: Watched, baselines: Mapping[str, Baseline], own: dict[str, str], is_volume: bool
) -> Iterator[Number]:
    """Yields a metric's numbers. The pods of one service share the widest of their limits."""
    shared: defaultdict[tuple[str, tuple[tuple[str, str], ...]], list[Floats]] = defaultdict(list)
    for subject, baseline in baselines.items():
        labels = tuple(pair for pair in labels_of(subject).items() if pair[0] in watched.labels)
        found = numbers_of(watched.metric, baseline, watched.slots, watched.step_s, is_volume)
        for name, values in found.items():
            shared[name, labels].append(values)
    for (name, labels), rows in shared.items():
        direction = name if name != "usual" or watched.metric.volume else watched.metric.worse
        values = np.array([float(f"{v:.7g}") for v in furthest(np.array(rows), direction).tolist()])
        yield Number(name, own | dict(labels), watched.slots, values)


def _groups(name: str, interval_s: int, rules: Sequence[Rule]) -> Iterator[Rule]:
    for first in range(0, len(rules), _RULES_A_GROUP):
        title = f"{name} ({first // _RULES_A_GROUP + 1})" if first else name
        some = rules[first : first + _RULES_A_GROUP]
        yield {"name": title, "interval": duration(interval_s), "rules": some}


def _beyond_default_limits(groups: Sequence[Rule], numbers_are_in_the_file: bool) -> Iterator[str]:
    if len(groups) > _GROUPS:
        advice = "; --push takes the bands out of the file" * numbers_are_in_the_file
        yield f"there are {len(groups)} groups, and Mimir allows {_GROUPS} by default{advice}"
    longest = max(len(rule["expr"].encode()) for group in groups for rule in group["rules"])
    if longest > LONGEST_QUERY:
        yield f"a rule is so long that VictoriaMetrics needs -search.maxQueryLen={longest}"
