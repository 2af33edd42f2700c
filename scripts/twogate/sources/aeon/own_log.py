"""What `--record` keeps for a fleet that has no git history to go by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from twogate.model import Run, Schedule
from twogate.sources.run_log import RUNS_FILE, SCHEDULE_FILE, read_runs, read_schedules

_FOLDER = "memory/twogate"


@dataclass(frozen=True)
class OwnLog:
    runs: Sequence[Run]
    schedules: Sequence[Schedule]  # each dated by the check that first saw it

    def dated(self, schedules: Sequence[Schedule], runs: Sequence[Run]) -> tuple[Schedule, ...]:
        """Give a time of enabling to each enabled skill that lacks one, if we saw it happen."""
        latest = {row.skill: row for row in schedules}
        ran = {run.skill for run in runs}
        return tuple(
            replace(row, ts=self._since(row, row.skill in ran))
            if row.ts is None and row.enabled and latest[row.skill] is row
            else row
            for row in schedules
        )

    def _since(self, row: Schedule, has_run: bool) -> float | None:
        seen = [old for old in self.schedules if old.skill == row.skill]
        if not seen:
            return None
        if (seen[-1].enabled, seen[-1].schedule) != (row.enabled, row.schedule):
            # It changed after the last recording, which was no earlier than anything recorded.
            return max(self.schedules[-1].ts or 0, *(run.ts for run in self.runs), 0) or None
        # A first sighting is no enabling: it must not excuse a silence that was already there.
        return None if has_run and len(seen) == 1 else seen[-1].ts


def read_own_log(root: Path, until: float, notes: list[str]) -> OwnLog:
    runs_file, schedule_file = root / _FOLDER / RUNS_FILE, root / _FOLDER / SCHEDULE_FILE
    runs = read_runs(runs_file, notes) if runs_file.exists() else []
    rows = read_schedules(schedule_file, notes) if schedule_file.exists() else []
    return OwnLog(
        [run for run in runs if run.ts <= until], [row for row in rows if (row.ts or 0) <= until]
    )
