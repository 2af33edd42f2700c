"""Standing in for aeon's own health skill, on the fleet in the working directory."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from twogate.base.errors import InputError, SourceError
from twogate.base.secrets import mask
from twogate.base.writing import Writer
from twogate.followup.issues import read_ledgers
from twogate.followup.notify import with_fleet_script
from twogate.followup.run import record_and_notify
from twogate.home.targets import Target, named, resolve
from twogate.model.report import Report
from twogate.monitor.chat_report import chat_form
from twogate.monitor.check import Checked, check
from twogate.monitor.evaluate import conclude
from twogate.skills import analytics_report, analytics_run
from twogate.skills.analytics import DEFAULT_HOURS, MOST_HOURS

_ANALYTICS = re.compile(r"(?:analytics|metrics)(?:[\s:]+(.*))?|([+-]?[0-9]+)", re.I | re.S)
_HOURS = re.compile(r"\+?0*([1-9][0-9]*)\s*h?", re.I)


@dataclass(frozen=True)
class Selection:
    skill: str = ""  # empty: the whole fleet
    hours: int = 0  # above zero: the analytics view


def parse_selector(text: str) -> Selection:
    asked = _ANALYTICS.fullmatch(text.strip())
    if not asked:
        return Selection(skill=text.strip())
    hours = _HOURS.fullmatch(asked[1] or asked[2] or "")
    return Selection(hours=min(int(hours[1][:9]), MOST_HOURS) if hours else DEFAULT_HOURS)


@dataclass(frozen=True)
class Outcome:
    text: str
    error: str = ""
    exit_code: int = 0  # findings are this skill's product, not its failure


def skill_health(
    selector: str, home: Path | None, at: float, writer: Writer, say: Callable[[str], None]
) -> Outcome:
    selection, target = parse_selector(selector), with_fleet_script(_fleet_here(home))
    if selection.hours:
        view = analytics_run.analytics(target, at, selection.hours)
        analytics_run.follow_up(target, view, writer, True, True, say)
        unreadable = view.blind and bool(view.missing)
        return Outcome(analytics_report.chat(view), "", SourceError.exit_code if unreadable else 0)
    checked = check(target, at, skill=selection.skill) if selection.skill else _whole(target, at)
    [done] = record_and_notify(conclude([checked]).checks, writer, True, True, say)
    report, ledger = done.checked.report, done.issues or read_ledgers([checked])[0]
    counts = len(ledger.open), len(ledger.resolved)
    outcome = Outcome(chat_form(report, ledger.by_subject, *counts, None))
    if report.error:
        return replace(outcome, error=report.error, exit_code=InputError.exit_code)
    unreadable = report.verdict == "unknown" and bool(checked.fleet and checked.fleet.missing)
    return replace(outcome, exit_code=SourceError.exit_code if unreadable else 0)


def _whole(target: Target, at: float) -> Checked:
    """Bad input becomes the report's error, so that the operator hears of it if it lasts."""
    try:
        return check(target, at)
    except InputError as error:
        return Checked(target, Report(target.name, at, 0, error=mask(str(error))))


def _fleet_here(home: Path | None) -> Target:
    """By its healthcheck where it has one, since that holds its channels and further sources."""
    here = Path.cwd()
    if not any((here / name).exists() for name in ("aeon.yml", "runs.jsonl", "memory/runs.jsonl")):
        remedy = "Run it at the top of an aeon repository, or use `twogate check PATH`."
        raise InputError("there is no fleet here: no aeon.yml or runs.jsonl", remedy, str(here))
    target = resolve(str(here), home)
    if target.home is None:
        return target
    for name in target.home.names():
        with suppress(InputError):  # another healthcheck's fault is for `check` to report
            described = named(target.home, name)
            if described.fleet_root and described.fleet_root.resolve() == here.resolve():
                return described
    return target
