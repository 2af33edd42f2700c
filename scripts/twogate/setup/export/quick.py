"""Rules that judge single scrapes, so that heavy harm fires in under a minute.

As in a check, scrapes are trusted only when several in a row show plain harm, or lie far outside
the band that was learned for whole steps.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from twogate.judge.harm import HEAVY, SCRAPES
from twogate.judge.recent import FAR, FELT_DELAY
from twogate.judge.volume import LEAST_FAILURES
from twogate.model.series import HARMFUL_SHARE
from twogate.setup.export.expressions import METRIC, Expressions, Service, Watched, finite
from twogate.setup.export.handover import Rule
from twogate.setup.export.limits import SIGNS, Number
from twogate.setup.export.rules import PAST, Alerts

_FEW_EVENTS = 10  # in the scrapes that confirm it: a latency or a loss of fewer may be chance


def quick_alerts(
    service: Service, scraped: Service, fine: Watched, numbers: Sequence[Number]
) -> Iterator[Rule]:
    """Yields one metric's rules. `scraped` is the service with each query at its scrape rate."""
    metric, value = fine.metric, finite(fine)
    if metric.role != "impact" or metric.objective is not None:
        return
    learned = Expressions(service, service.metrics[metric.name])
    # Its chronic entries are tested on whole steps: a ceiling was written for those.
    alerts = Alerts(service, replace(learned.watched, interval_s=fine.step_s))
    counts, whole = Expressions(scraped, fine), metric.bounds[1]
    side = "high" if metric.kind in ("errors", "latency") else "low"
    limit = f"{learned.on} group_left () {learned.number(side)}"
    if metric.best is not None and whole < float("inf"):
        failing = learned.failing(value, whole)
        # Only a person's band goes beyond plain harm. Few have one, and a rule's length is limited.
        own = (n.values for n in numbers if (n.name, n.labels.get(METRIC)) == (side, metric.name))
        sign, edge = SIGNS[side], metric.harmless[side == "high"]
        is_moved = any((sign * (values - edge) > 1e-6).any() for values in own)
        within = f"\nunless ({value} {'<=' if sign > 0 else '>='} {limit})" if is_moved else ""
        tests = {"heavy harm": (HEAVY, SCRAPES - 1), "harm": (HARMFUL_SHARE, SCRAPES)}
        # With no counts, one replica of several that is down may be a rolling restart.
        tests = tests if counts.volume else {"heavy harm": (1 - HEAVY, SCRAPES)}
        for test, (share, scrapes) in tests.items():
            past = f"{value} {PAST[side]} {metric.best + sign * share * whole:g}{within}"
            if counts.volume:
                failed = f"{failing} * {counts.on_volume()} group_left () {counts.counts()}"
                past = f"({past})\nand {failed} >= {LEAST_FAILURES / scrapes:g}"
            yield alerts.finding(test, side, past, (scrapes - 1) * fine.step_s)
    elif fine.subjects and metric.kind in ("errors", "latency", "traffic"):
        far = f"{value} and {value} {'/' if side == 'high' else '*'} {FAR:g} {PAST[side]} {limit}"
        if metric.kind == "traffic":
            per_scrape = fine.step_s if metric.unit.endswith("/s") else fine.step_s / learned.step_s
            far += f"\nand {learned.on} {learned.number(side)} * {per_scrape:g} >= {_FEW_EVENTS}"
        elif metric.kind == "latency":
            far += f"\nand {value} - {FELT_DELAY.get(metric.unit, 0):g} > {limit}"
            if counts.volume:
                far += (
                    f"\nand {counts.on_volume()} {counts.counts()} >= {_FEW_EVENTS / SCRAPES:.3g}"
                )
        yield alerts.finding(f"far {side}", side, far, (SCRAPES - 1) * fine.step_s)


def open_ended(query: str) -> str:
    """Returns the query with each rate's range a moment shorter.

    Prometheus 2 includes both ends of a range, and would then see one bad scrape twice.
    """
    rate = re.compile(r"(?<=rate)(\([^[]*)\[(\d+)s]")
    return rate.sub(lambda found: f"{found[1]}[{int(found[2]) * 1000 - 1}ms]", query)
