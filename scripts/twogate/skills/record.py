"""Recording a run: one that is described, or a command that we run ourselves."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import read_rows, read_text, shown
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.writing import Writer
from twogate.home.locate import find_home
from twogate.home.run_log import append_rows, append_schedule, run_row
from twogate.model.runs import Run, Schedule, version_of
from twogate.skills.agent_result import AgentResult, agent_result
from twogate.skills.child import Ending
from twogate.sources.agent_paths import SKILL_FOLDERS
from twogate.sources.agent_work import ERROR_ROOM, last_words, with_usage
from twogate.sources.claude.folders import ClaudeFolder
from twogate.sources.json_values import as_number, as_table

# The measures that an agent gives as totals of its whole session.
_SUMS = (
    *("input_tokens", "output_tokens", "cost_usd"),
    *("cached_tokens", "cache_write_tokens", "cache_write_1h_tokens"),
)


def log_path(log: Path | None, home_option: Path | None) -> Path:
    if log:
        return log / "runs.jsonl" if log.is_dir() else log
    if home := find_home(home_option):
        return home.run_log
    remedy = "Pass --log FILE or --home DIR, or make a home with `twogate init`."
    raise InputError("there is no home here to hold the run log", remedy)


def installed_version(skill: str) -> str:
    """A hash of its SKILL.md, in this project or among the user's own skills; "" if it has none."""
    for folder in (*map(Path, SKILL_FOLDERS), ClaudeFolder.usual().root / "skills"):
        with suppress(InputError):
            return version_of(read_text(folder / skill / "SKILL.md"))
    return ""


def record_run(log: Path, run: Run, writer: Writer, **more: object) -> None:
    """Append the run, with `more` as further fields of its row."""
    # Without an id, two runs that ended in the same second would read as one repeated line.
    append_rows(log, [run_row(replace(run, run_id=os.urandom(6).hex())) | more], writer)


def record_command(log: Path, given: Run, ending: Ending, writer: Writer) -> None:
    """Record the command that has just ended. What was `given` on the command line is kept."""
    result = agent_result(ending.stdout_tail) or AgentResult()
    run = _with_outcome(given, ending, result.error)
    totals = replace(with_usage(run, result.usage), cost_usd=result.cost_usd)
    sums: dict[str, Any] = {key: n for key in _SUMS if (n := getattr(totals, key)) is not None}
    session = (
        {"session": {"id": result.session, **sums}} if result.session and any(sums.values()) else {}
    )
    if session and result.may_be_totals:
        sums = _since_last_run(sums, _last_totals(log, result.session))
    if (failed := result.tools_failed) is not None:
        sums |= {"tool_calls": len(failed), "tool_errors": sum(failed)}
    measured = {key: value for key, value in sums.items() if getattr(given, key) is None}
    record_run(log, replace(run, model=given.model or totals.model, **measured), writer, **session)


def _last_totals(log: Path, session: str) -> dict[str, Any]:
    """What the session had used when a run of it was last recorded."""
    rows = read_rows(log, [], lenient=True) if log.exists() else ()
    recorded = (as_table(row.get("session")) for _, row in rows)
    return next(reversed([totals for totals in recorded if totals.get("id") == session]), {})


def _since_last_run(totals: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    """The differences, unless one is negative: then the agent counts each run by itself."""
    added = {key: n - type(n)(as_number(earlier.get(key)) or 0) for key, n in totals.items()}
    return added if min(added.values()) >= 0 else totals


def checked_schedule(skill: str, cron: str, timezone: str | None, at: float) -> Schedule:
    """Read `--schedule`. `off` retires a job, and the default zone is the machine's."""
    from twogate.model.schedule import EXAMPLE, parse_cron

    if cron.strip().lower() == "off":
        return Schedule(skill, at, enabled=False)
    zone = timezone or _machine_zone()
    try:
        parse_cron(cron, timezone=zone)
    except ValueError as error:
        remedy = f'{EXAMPLE} --timezone takes a name such as "Europe/Berlin".'
        raise InputError(str(error), remedy, "--schedule") from None
    return Schedule(skill, at, " ".join(cron.split()), timezone=zone)


def record_schedule(log: Path, schedule: Schedule, writer: Writer) -> None:
    path = log.with_name("schedule.jsonl")
    if path == log:
        raise InputError("holds schedules, not runs", "Name runs.jsonl with --log.", shown(log))
    append_schedule(path, schedule, writer)


def _with_outcome(run: Run, ending: Ending, agents_error: str) -> Run:
    run = replace(run, ts=time.time(), duration_s=ending.duration_s, status="success")
    if ending.exit_code == 0 and not agents_error:
        return run
    if ending.signal == "SIGINT":  # SIGTERM is as often a time limit
        return replace(run, status="cancelled", interrupted=True)
    how = f"exit code {ending.exit_code}" + (f" after {ending.signal}" if ending.signal else "")
    said = one_line(mask(agents_error), ERROR_ROOM) or last_words(ending.stderr_tail)
    return replace(run, status="failed", error=f"{said} ({how})" if said else how)


def _machine_zone() -> str:
    linked = str(Path("/etc/localtime").resolve()).partition("zoneinfo/")[2]
    zone = (os.environ.get("TZ", "").lstrip(":") or linked).removeprefix("Etc/UTC")
    return zone if zone and not zone.startswith("/") else "UTC"
