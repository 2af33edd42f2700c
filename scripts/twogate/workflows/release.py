"""The release watch, once or until it is decided."""

import time
from collections.abc import Iterator

from twogate.analysis.release import Release, judge_release, reach_back_s
from twogate.errors import InputError
from twogate.times import iso
from twogate.workflows.check import check
from twogate.workflows.living import read_living
from twogate.workflows.targets import Target


def watch_release(target: Target, since: float, at: float, length_s: float | None) -> Release:
    if since > at:
        raise InputError(
            f"the release ({iso(since)}) is later than now ({iso(at)})", "Times are UTC."
        )
    until = since + (length_s or read_living(target.home).baselines.check_limits.release_window_s)
    end = min(at, until)
    seen_s = max(end - since, 1)
    checked = check(target, end, seen_s, releasing=True, history_s=reach_back_s(seen_s))
    return judge_release(checked.report, checked.signals, since, until)


def follow_release(
    target: Target, since: float, at: float, length_s: float | None, every_s: float
) -> Iterator[Release]:
    """Look again and again, until there is a finding or the watch is over. `at` is the time now."""
    began = time.monotonic()
    while True:
        release = watch_release(target, since, at + int(time.monotonic() - began), length_s)
        yield release
        if release.complete or release.report.findings:
            return
        time.sleep(min(every_s, release.until - release.report.at))
