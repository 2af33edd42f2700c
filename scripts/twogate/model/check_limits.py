"""Numbers that an operator can change in `baselines.md`. Each field is one row of a table there.

A field whose name ends in `_s` is a duration, written as `2h`; a bool is written `yes` or `no`.
"""

from dataclasses import dataclass, field
from typing import TypeVar

from twogate.base.times import DAY, HOUR, MINUTE

_Value = TypeVar("_Value", float, bool)


def tunable(default: _Value, meaning: str) -> _Value:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class CheckLimits:
    window_s: float = tunable(2.0 * HOUR, "What a check looks at")
    release_window_s: float = tunable(24.0 * HOUR, "How long a release is watched")
    together_s: float = tunable(0.5 * HOUR, "Signals this close in time moved together")
    silent_steps: float = tunable(3.0, "Steps with no sample before a metric is unknown")
    expired_factor: float = tunable(3.0, "Freshness thresholds before baselines are unknown")
    all_clear_s: float = tunable(
        40.0 * MINUTE, "A metric that is well this long gets its all-clear"
    )
    reopen_s: float = tunable(1.0 * DAY, "A metric back within this, and no worse, is not news")
    unknown_notice_s: float = tunable(6.0 * HOUR, "An unknown that lasts this long is announced")
    daily_reminders: bool = tunable(False, "Remind daily, not on days 1, 3, 7 and then weekly")
    recurring_days: float = tunable(3.0, "Days with the same incident before an entry is proposed")
