"""What `doctor` says to a healthcheck that names no kinds, or does not use those that it has."""

from collections.abc import Iterator

from twogate.base.text import first_few
from twogate.model.kinds import WHOLES, guess
from twogate.model.series import Healthcheck, Metric


def kind_advice(healthcheck: Healthcheck) -> list[str]:
    metrics = healthcheck.metrics
    traffic = {m.component: m.name for m in reversed(metrics) if m.kind == "traffic"}
    advice = [line for m in metrics for line in _advice(m, traffic.get(m.component, ""))]
    guessed = [f"{m.name} is {m.kind}" for m in metrics if not _has_kind(m) and m.kind != "other"]
    if guessed:
        advice.append(
            f"some kinds are only guessed from names: {first_few(guessed, 4)}. Give each "
            "[[metric]] a kind, to confirm or correct it."
        )
    return advice


def _has_kind(metric: Metric) -> bool:
    return "kind" in metric.settings or "limit" in metric.settings


def _advice(metric: Metric, traffic: str) -> Iterator[str]:
    name, is_share = metric.name, guess(metric.name, metric.unit).unit in WHOLES
    if metric.kind == "traffic" and metric.role == "context" and not _has_kind(metric):
        yield (
            f'{name} looks like traffic, but has role = "context", so losing most of it is not a '
            'finding. Replace that line with kind = "traffic".'
        )
    if metric.kind == "capacity" and metric.limit is None and not metric.limit_metric:
        yield f"{name} has no limit, so it can never be called full or filling. Give it one."
    if metric.kind == "errors" and is_share and traffic and not metric.volume:
        yield (
            f"{name} is a ratio with no volume, so one failure in a quiet hour may look like an "
            f'outage. If {traffic} counts its events, write volume = "{traffic}".'
        )
