"""Whether a metric's trouble is worth a message when it returns soon after the last."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from twogate.base.times import HOUR, MINUTE
from twogate.detect.tuning import STOPPED
from twogate.followup.trouble import SERIOUS, Trouble
from twogate.model.check_limits import CheckLimits
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Anomaly

# What makes a return serious. `benchmarks/repeats.py` measures what this line costs.
_SERIOUS_STRENGTH = 3.0  # times what the baseline gate asks for
_LASTING_S = HOUR  # for one that is weaker, but still of high severity
_MOST_TRAFFIC_LOST = 0.5  # of the usual value
_PAST_A_LIMIT = ("threshold", "full", "burn")
_FINE_STEP_S = 5 * MINUTE  # finer samples are judged by a stricter rule, so repeat less by chance
_FINE_SHARE = 1 / 4  # of `reopen`


def is_news(
    finding: Anomaly, trouble: Trouble, rows: Sequence[IncidentRow], limits: CheckLimits, at: float
) -> bool:
    """Whether a trouble that has not been told should be. `rows` are its subject's."""
    reopen_s = limits.reopen_s * (_FINE_SHARE if 0 < trouble.step_s < _FINE_STEP_S else 1)
    if not (trouble.told_at and trouble.previous_end >= trouble.start - reopen_s):
        return True
    # A review reaches the baselines only at the next refresh, but counts here at once.
    reviewed = [
        row
        for row in rows
        for time in (trouble.told_at, trouble.previous_end)
        if row.start <= time <= (row.end or inf) + limits.window_s
    ]
    reviews = {row.review for row in reviewed}
    # A page tells only of a move's first samples, and the review was of all of it.
    peaks = (abs(row.excursion) for row in reviewed)
    trouble = replace(trouble, distance=max([trouble.distance, *peaks]))
    if "confirmed" in reviews or trouble.is_exceeded_by(finding, at):
        return True
    return "dismissed" not in reviews and is_serious(finding, at)


def is_serious(finding: Anomaly, at: float) -> bool:
    """Whether a return is more than a minor repeat."""
    if finding.is_weighed:  # for one series that is not known to hurt, once a day is enough
        return finding.moved_together
    least = _MOST_TRAFFIC_LOST if finding.metric_kind == "traffic" else STOPPED
    stopped = finding.median > 0 and finding.value <= least * finding.median
    # A floor is of high severity however shallow it is.
    is_high = finding.severity in SERIOUS and finding.kind != "floor"
    lasted = is_high and (finding.end or at) - finding.start >= _LASTING_S
    is_large = finding.strength >= _SERIOUS_STRENGTH
    return is_large or finding.kind in _PAST_A_LIMIT or stopped or lasted
