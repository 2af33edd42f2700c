"""The saved output of aeon's `scripts/skill-runs --json`. We never run that script."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twogate.errors import InputError
from twogate.model import Run, Totals
from twogate.system import limits
from twogate.system.reading import parse_json, read_text, shown
from twogate.text import one_line
from twogate.times import HOUR, parse_time

TOTALS_FILE = "memory/twogate/skill-runs.json"
_VARIABLE = re.compile(r" \(.*", re.DOTALL)  # a run's title may end in ` (<var>)`
_STATUSES = {"success": "success", "failure": "failed", "timed_out": "failed"}


@dataclass
class SkillRuns:
    totals: dict[str, Totals] = field(default_factory=dict)
    latest: list[Run] = field(default_factory=list)  # timed by their start, which is all it gives


def read_totals(path: Path, until: float) -> SkillRuns:
    """Raises InputError. Totals that reach past `until` cannot be cut short, so are left out."""
    text, name = read_text(path, limits.STATE_FILE_BYTES), shown(path)
    if re.match(r"\s*no\b.*\bruns\b", text, re.I):  # its answer to an empty period, even as JSON
        return SkillRuns()
    try:
        return _skill_runs(parse_json(text, name), until)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        remedy = "Save it again with: ./scripts/skill-runs --json"
        raise InputError("this is not the output of skill-runs", remedy, name) from None


def _skill_runs(document: Any, until: float) -> SkillRuns:
    found, period = SkillRuns(), document["period"]
    start = parse_time(period["since"])
    end = parse_time(period["until"]) if period.get("until") else start + period["hours"] * HOUR
    for row in document["skills"] if end <= until else ():
        skill = one_line(_VARIABLE.sub("", row["skill"]))
        before = found.totals.get(skill, Totals(start, end, 0, 0, 0))
        ended = [max(0, int(row.get(key) or 0)) for key in ("success", "failure", "cancelled")]
        found.totals[skill] = Totals(
            start,
            end,
            before.successes + ended[0],
            before.failures + ended[1],
            before.cancelled + ended[2],
        )
        if status := _STATUSES.get(row.get("last_conclusion")):
            found.latest.append(Run(skill, parse_time(row["last_run"]), status))
    return found
