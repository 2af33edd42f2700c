"""What an operator tells the baselines: which changes were meant, and which pins can go."""

import numpy as np

from twogate.base.errors import InputError, did_you_mean
from twogate.base.markdown import Edit
from twogate.base.secrets import mask
from twogate.base.times import DAY, iso
from twogate.base.writing import Writer
from twogate.detect.trouble import covered, spells_in
from twogate.home.baselines import editing, rows
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.files import edit_baselines, read_home_files
from twogate.home.locate import Home
from twogate.home.targets import Target, load_fleet
from twogate.model.baseline import CREEP_SINCE
from twogate.model.rules import names_any, names_subject, without_measure
from twogate.monitor.check import check
from twogate.monitor.refresh import refresh
from twogate.monitor.refresh_report import Refreshed

_ONE_CHANGE_S = DAY / 2  # abnormal samples closer than this belong to the same step change


def accept_change(
    home: Home,
    target: Target,
    subject: str,
    since: float | None,
    reason: str,
    at: float,
    writer: Writer,
) -> tuple[float, Refreshed | None]:
    """Relearn the subject from the moment of its change; by default, when it left its band."""
    if target.is_fleet:
        _require_skill(target, subject, at)
        moment, only = at if since is None else since, f"{subject.partition('/')[0]}/*"
    else:
        _learned_subjects(home, target, subject)
        moment, only = _onset(home, target, subject, at) if since is None else since, subject
    if moment > at:
        raise InputError(f"--since ({iso(moment)}) is in the future", "Times are UTC.")
    edit_baselines(
        home,
        writer,
        lambda file: editing.add_accepted(file, target.name, subject, moment, mask(reason)),
    )
    # A path is learned anew at each check.
    return moment, None if target.is_path else refresh(target, at, writer, only)


def withdraw_change(
    home: Home, target: Target, subject: str, at: float, writer: Writer
) -> Refreshed | None:
    """Delete the subject's latest accepted change, and relearn without it."""

    def plan(file: BaselinesFile) -> list[Edit]:
        own = [c for c in file.accepted if (c.healthcheck, c.subject) == (target.name, subject)]
        if not own:
            problem = f"{target.name} has no accepted change for '{subject}'"
            raise InputError(problem, "Nothing was changed.")
        latest = max(own, key=lambda change: change.end)
        return editing.drop_accepted(file, lambda change: change == latest)

    edit_baselines(home, writer, plan)
    return None if target.is_path else refresh(target, at, writer, subject)


def unpin(
    home: Home, target: Target, subject: str, hour: str | None, at: float, writer: Writer
) -> Refreshed:
    subjects = _learned_subjects(home, target, subject)
    try:
        slot = None if hour is None else rows.hour_of(hour.lower())
    except ValueError as error:
        raise InputError(f"--hour: {error}") from None

    def plan(file: BaselinesFile) -> list[Edit]:
        edits = [e for name in subjects for e in editing.drop_pins(file, target.name, name, slot)]
        if not edits:
            raise InputError(
                f"no such row of {target.name} / {subject} is pinned", "Nothing was changed."
            )
        return edits

    edit_baselines(home, writer, plan)
    return refresh(target, at, writer, subject)


def _require_skill(target: Target, subject: str, at: float) -> None:
    """Raises InputError unless the subject names a skill, or one of its measures."""
    pattern = without_measure(subject)
    skills = {run.skill for run in load_fleet(target, at).runs}
    if not names_any(pattern, skills):
        raise InputError(f"{target.name} has no skill '{pattern}'", did_you_mean(pattern, skills))


def _learned_subjects(home: Home, target: Target, pattern: str) -> list[str]:
    known = read_home_files(home).baselines.summary.get(target.name, {})
    if found := [subject for subject in known if names_subject(pattern, subject)]:
        return found
    remedy = did_you_mean(pattern, known) or "Run `twogate refresh` first."
    raise InputError(f"{target.name} has no baseline for '{pattern}'", remedy)


def _onset(home: Home, target: Target, subject: str, at: float) -> float:
    """When the subject's latest trouble began; for a glob, the latest such time."""
    window_s = read_home_files(home).baselines.learning_window_s
    onsets = []
    for signal in check(target, at, history_s=window_s).signals:
        if not (signal.scan and names_subject(subject, signal.series.name)):
            continue
        times = signal.series.times
        inside = times[covered(spells_in(signal.scan), times)]
        if len(inside) and at - inside[-1] <= max(DAY, 2 * signal.step_s):
            begins = np.diff(inside, prepend=-np.inf) > max(_ONE_CHANGE_S, 2 * signal.step_s)
            onsets.append(float(inside[begins][-1]))
        elif CREEP_SINCE in signal.scan.baseline.traits:  # the last day shows the new level
            onsets.append(at - DAY)
    if not onsets:
        raise InputError(
            f"{subject} has not been off its baseline in the last day",
            "Say when it changed with --since.",
        )
    return max(onsets)
