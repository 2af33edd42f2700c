"""Recording as a Claude Code hook. Nothing that it imports may need a third-party package.

A skill's start is kept in a small file until its turn ends, and with it any work that it left to
subagents in the background. A turn with no skill costs one look for that file.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import decode, parse_json, read_rows, safe_name
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import WEEK, iso
from twogate.base.writing import Writer
from twogate.home.run_log import append_runs
from twogate.model.runs import Run, RunStatus
from twogate.sources.claude.conversation import fork_error, in_background, typed_run_id
from twogate.sources.claude.folders import ClaudeFolder
from twogate.sources.claude.transcripts import transcript_runs
from twogate.sources.json_values import as_number, as_skill, as_table, as_tables, as_text

_ENDINGS: dict[str, RunStatus] = {
    "Stop": "success",
    "StopFailure": "failed",
    "SessionEnd": "cancelled",
}
_MAY_NEVER_END = ("shell", "monitor")  # a dev server, say, which no skill waits for


@dataclass(frozen=True)
class Started:
    """A run that has begun. Only a forked skill, or one that did not load, already has an end."""

    skill: str
    run_id: str
    prompt_id: str
    start: float
    end: float | None = None
    status: RunStatus = "success"
    error: str = ""
    waits_for: Sequence[str] = ()  # the ids of subagents in the background
    forked: bool = False  # all of its work is such a subagent's
    put_off: bool = False  # it has ended, but its transcript had not caught up


def record_hook(payload: bytes, log: Path | None = None) -> None:
    """Handle one event. It never raises or prints: `review` shows what went wrong."""
    folder, now = ClaudeFolder.usual(), time.time()
    try:
        event = parse_json(decode(payload, "stdin"), "stdin")
        if not isinstance(event, dict) or not as_text(event.get("hook_event_name")):
            raise InputError("this is not a hook's JSON", where="stdin")
        session = safe_name(as_text(event.get("session_id")) or "unknown", "session id")
        begun = folder.hook_state / "begun" / f"{session}.jsonl"
        if run := _started(event, now):
            Writer().append(begun, _line(run))
        # A subagent's StopFailure ends no turn.
        elif event["hook_event_name"] in _ENDINGS and not event.get("agent_id") and begun.exists():
            _close(begun, event, log or folder.hook_log, now)
            folder.hook_error.unlink(missing_ok=True)
    except Exception as error:
        with suppress(Exception):
            Writer().write(folder.hook_error, f"{iso(now)}: {one_line(mask(str(error)), 300)}\n")


def _started(event: dict[str, Any], now: float) -> Started | None:
    name, prompt_id = event.get("hook_event_name"), as_text(event.get("prompt_id"))
    if name == "UserPromptExpansion" and (skill := as_skill(event.get("command_name"))):
        return Started(skill, typed_run_id(prompt_id or str(now), skill), prompt_id, now)
    skill = as_skill(as_table(event.get("tool_input")).get("skill"))
    is_result = name in ("PostToolUse", "PostToolUseFailure") and event.get("tool_name") == "Skill"
    if not (skill and is_result):
        return None
    response = as_table(event.get("tool_response"))
    run_id = as_text(event.get("tool_use_id")) or f"{now}:{skill}"
    run = Started(skill, run_id, prompt_id, now - (as_number(event.get("duration_ms")) or 0) / 1000)
    if name == "PostToolUseFailure" or response.get("success") is False:
        status: RunStatus = "cancelled" if event.get("is_interrupt") else "failed"
        return replace(run, end=now, status=status, error=mask(as_text(event.get("error"))))
    if error := fork_error(response.get("result")):
        return replace(run, end=now, status="failed", error=mask(error))
    if in_background(response):
        return replace(run, waits_for=[as_text(response.get("agentId"))], forked=True)
    return (
        replace(run, end=now) if response.get("status") == "forked" or "result" in response else run
    )


def _close(path: Path, event: dict[str, Any], log: Path, now: float) -> None:
    """Log the runs that this event ends, and keep the others for a later one."""
    writer = Writer()
    with writer.lock(path.parent):
        rows = [row for _, row in read_rows(path, [], lenient=True)] if path.exists() else []
        begun = list({row["run_id"]: Started(**row) for row in rows}.values())
        # The transcript adds tokens and failed tools, but it can lag behind, or be switched off.
        transcript = Path(as_text(event.get("transcript_path")))
        found = transcript_runs([transcript], now + 1, [])[0] if transcript.is_file() else []
        fuller = {run.run_id: run for run in found}
        runs, going_on = [], []
        may_catch_up = transcript.is_file() and event["hook_event_name"] != "SessionEnd"
        for index, run in enumerate(begun):
            # Only the transcript says how a subagent ended, so wait until it has caught up.
            expected = transcript.is_file() or (run.forked and "background_tasks" not in event)
            if waits_for := _still_awaited(run, event, expected and run.run_id not in fuller):
                going_on.append(replace(run, waits_for=waits_for))
            elif run.run_id in fuller:
                runs.append(fuller[run.run_id])
            else:
                ended = _ended(run, begun[index + 1 :], event, now)
                # Claude Code writes a turn's last lines after its Stop, so try once more later.
                if may_catch_up and not run.put_off and ended.status != "cancelled":
                    outcome = replace(run, status=ended.status, error=mask(ended.error))
                    going_on.append(replace(outcome, end=ended.ts, put_off=True))
                else:
                    runs.append(ended)
        append_runs(log, runs, writer)
        if going_on:
            writer.write(path, "".join(map(_line, going_on)))
        else:
            path.unlink(missing_ok=True)
        for left in path.parent.glob("*.jsonl"):  # by sessions that were killed
            if now - left.stat().st_mtime > WEEK:
                left.unlink()


def _still_awaited(run: Started, event: dict[str, Any], end_unknown: bool) -> Sequence[str]:
    """The subagents that keep the run open. A Stop lists those that are still at work."""
    if run.end is not None or event["hook_event_name"] == "SessionEnd":
        return ()
    tasks = as_tables(event.get("background_tasks"))
    at_work = [as_text(task.get("id")) for task in tasks if task.get("type") not in _MAY_NEVER_END]
    if not run.waits_for:
        return at_work if run.prompt_id == as_text(event.get("prompt_id")) else ()
    if end_unknown:
        return run.waits_for
    return at_work if set(at_work).intersection(run.waits_for) else ()


def _ended(run: Started, later: Sequence[Started], event: dict[str, Any], now: float) -> Run:
    """How the run ended, as far as hooks alone can tell."""
    status, end, error = _ENDINGS[event["hook_event_name"]], now, ""
    inline = (s for s in later if s.end is None and not s.forked and s.prompt_id == run.prompt_id)
    interrupted = not run.waits_for and run.prompt_id != as_text(event.get("prompt_id"))
    if run.end is not None:
        status, end, error = run.status, run.end, run.error
    elif not run.waits_for and (successor := next(inline, None)):
        status, end = "success", successor.start
    elif interrupted or status == "cancelled":
        # An interrupted turn has no Stop, so nothing says when it ended.
        return Run(run.skill, run.start, "cancelled", run_id=run.run_id)
    elif status == "failed":
        error = as_text(event.get("last_assistant_message")) or as_text(event.get("error"))
    elif error := fork_error(event.get("last_assistant_message")):
        status = "failed"
    return Run(run.skill, end, status, error, duration_s=end - run.start, run_id=run.run_id)


def _line(run: Started) -> str:
    return json.dumps(asdict(run)) + "\n"
