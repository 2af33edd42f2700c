"""How often and how much a skill may be patched, and how long a patch is watched."""

from collections.abc import Iterable
from dataclasses import dataclass

from twogate.base.times import DAY
from twogate.home.feedback.repairs import Repair
from twogate.model.issue import Issue


@dataclass(frozen=True)
class RepairLimits:
    failures: int = 3  # in a row, of one category, before a failing skill is patched
    cooldown_s: float = DAY
    daily_cap: int = 3
    attempts: int = 3  # at one issue
    max_lines: int = 60  # added and removed
    max_files: int = 5
    watch_s: float = 14 * DAY  # after a merge, for a relapse


def relapse_of(repair: Repair, issues: Iterable[Issue], watch_s: float) -> Issue | None:
    """The first issue about one of its skills since the merge, unless its cause is another."""
    if (merged_at := repair.merged_at) is None:
        return None
    for issue in issues:
        in_time = merged_at < (issue.detected_at or 0) <= merged_at + watch_s
        skills = {*issue.affected_skills, *issue.names("recovered")}
        alike = issue.category in (repair.category, "unknown") and issue.text("kind") != "silent"
        if in_time and alike and issue.id != repair.issue and skills.intersection(repair.skills):
            return issue
    return None
