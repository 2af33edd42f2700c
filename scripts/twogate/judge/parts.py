"""Pods and routes come and go, and siblings stand in for them. Components and hosts do not."""

from collections.abc import Collection, Hashable, Mapping

from twogate.base.times import DAY
from twogate.model.baseline import Baseline
from twogate.model.components import (
    component_of,
    labels_of,
    names_in,
    part_labels,
    route_labels,
    template_labels,
    workload_of,
)
from twogate.model.rules import metric_of, names_any
from twogate.model.series import Healthcheck, Metric, Series

_GONE_AFTER_S = DAY


def pod_labels(subject: str, metric: Metric) -> list[str]:
    own = template_labels(metric.component)
    labels = part_labels(subject, metric.parts)
    return [] if labels and labels[0] in own else [key for key in labels if key not in own]


def family_of(subject: str, metric: Metric) -> Hashable | None:
    """What a pod or a route shares with its siblings. None if nothing can replace the series."""
    pods, routes = pod_labels(subject, metric), []
    if metric.kind in ("traffic", "errors", "latency") or metric.volume:
        routes = [
            key for key in route_labels(subject) if key not in template_labels(metric.component)
        ]
    return _family(subject, metric, routes) if pods or routes else None


def baseline_of(series: Series, baselines: Mapping[str, Baseline]) -> Baseline | None:
    """Its own baseline, unless that is missing or provisional and a sibling has a better one."""
    own = baselines.get(series.name)
    if (own and not own.provisional) or family_of(series.name, series.metric) is None:
        return own
    proven = {name: each for name, each in baselines.items() if not each.provisional}
    return _inherited(series, proven) or own or _inherited(series, baselines)


def _inherited(series: Series, baselines: Mapping[str, Baseline]) -> Baseline | None:
    """The baseline that a new pod or route is judged by, until it has one of its own."""
    name, metric = series.name, series.metric
    family = family_of(name, metric)
    kin = [
        s for s in baselines if metric_of(s) == metric_of(name) and family_of(s, metric) == family
    ]
    same_route = _family(name, metric)
    twins = [s for s in kin if _family(s, metric) == same_route]
    # Routes differ in how busy and how slow they are. Only how often they fail carries over.
    kin = twins or (kin if metric.kind in ("errors", "availability") else [])
    ranked = sorted((baselines[s] for s in sorted(kin)), key=lambda b: b.pooled.median)
    return ranked[(len(ranked) - 1) // 2] if ranked else None


def is_retired(subject: str, healthcheck: Healthcheck) -> bool:
    """Whether a person has listed it as gone for good: by itself, its component or a label."""
    if not healthcheck.retired:
        return False
    component = component_of(subject, healthcheck.metric_for(subject).component)
    names = subject, metric_of(subject), component, *names_in(subject)
    return any(names_any(pattern, names) for pattern in healthcheck.retired)


def retired(
    healthcheck: Healthcheck,
    old: Collection[str],
    newest: Mapping[str, float],
    at: float,
    learned: Collection[str] = (),
) -> set[str]:
    """The subjects that a refresh stops watching.

    `old` had baselines before it, and `learned` have them now. `newest` has the time of each
    series' last sample. A component or a host that falls silent is kept, and so stays unknown.
    """
    live = {name for name, time in newest.items() if at - time < _GONE_AFTER_S}
    declared = {metric_of(metric.name) for metric in healthcheck.metrics}
    reporting = {metric_of(name) for name in live}

    def family(name: str) -> Hashable | None:
        return family_of(name, healthcheck.metric_for(name))

    siblings = {name: family(name) for name in live if "{" in name}
    families = set(siblings.values()) - {None}
    replaced = {its for name, its in siblings.items() if name in old or name in learned}

    def is_over(name: str) -> bool:
        if (declared and metric_of(name) not in declared) or is_retired(name, healthcheck):
            return True
        if name in live:
            return False
        if family(name) in families:  # its baseline is needed until a sibling has one
            return family(name) in replaced
        return name not in old and metric_of(name) in reporting  # it was gone before it was watched

    return {name for name in {*old, *newest} if is_over(name)}


def _family(subject: str, metric: Metric, routes: Collection[str] = ()) -> Hashable:
    labels, pods = labels_of(subject), pod_labels(subject, metric)
    shared = {key: value for key, value in labels.items() if key not in pods and key not in routes}
    # Whatever follows its component's name in a pod's name is generated.
    pod = next((labels[key] for key in pods), "")
    named = component_of(subject, metric.component), component_of(subject)
    workload = next((name for name in named if pod.startswith(f"{name}-")), workload_of(pod))
    return metric_of(subject), workload, frozenset(shared.items())
