"""What the JSON that Claude Code gives a hook says about skill runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from twogate.model import Run
from twogate.sources.claude.conversation import typed_run_id
from twogate.sources.claude.values import as_number, as_skill, as_table, as_text

ENDINGS = {"Stop": "success", "StopFailure": "failed", "SessionEnd": "cancelled"}


@dataclass(frozen=True)
class Started:
    """A run that has begun. Only a forked skill, or one that did not load, already has an end."""

    skill: str
    run_id: str
    prompt_id: str
    start: float
    end: float | None = None
    status: str = "success"
    error: str = ""


def started(event: dict[str, Any], now: float) -> Started | None:
    name, prompt_id = event.get("hook_event_name"), as_text(event.get("prompt_id"))
    if name == "UserPromptExpansion" and (skill := as_skill(event.get("command_name"))):
        return Started(skill, typed_run_id(prompt_id or str(now), skill), prompt_id, now)
    skill = as_skill(as_table(event.get("tool_input")).get("skill"))
    if name not in ("PostToolUse", "PostToolUseFailure") or event.get("tool_name") != "Skill":
        return None
    response = as_table(event.get("tool_response"))
    failed = name == "PostToolUseFailure" or response.get("success") is False
    over = failed or response.get("status") == "forked" or "result" in response
    run = Started(
        skill,
        as_text(event.get("tool_use_id")) or f"{now}:{skill}",
        prompt_id,
        now - (as_number(event.get("duration_ms")) or 0) / 1000,
        now if over else None,
        "cancelled" if event.get("is_interrupt") else "failed" if failed else "success",
        as_text(event.get("error")),
    )
    return run if skill else None


def ended(begun: Sequence[Started], event: dict[str, Any], now: float) -> Iterator[Run]:
    """The runs that one of the `ENDINGS` closes, as far as hooks alone can tell."""
    for index, run in enumerate(begun):
        takers = (s for s in begun[index + 1 :] if s.end is None and s.prompt_id == run.prompt_id)
        if run.end is not None:
            yield _run(run, run.end, run.status, run.error)
        elif taker := next(takers, None):
            yield _run(run, taker.start, "success")
        elif run.prompt_id != as_text(event.get("prompt_id")) or _status(event) == "cancelled":
            # An interrupted turn has no Stop, so nothing says when it ended.
            yield Run(run.skill, run.start, "cancelled", run_id=run.run_id)
        else:
            said = as_text(event.get("last_assistant_message")) or as_text(event.get("error"))
            yield _run(run, now, _status(event), said if _status(event) == "failed" else "")


def _status(event: dict[str, Any]) -> str:
    return ENDINGS[event["hook_event_name"]]


def _run(run: Started, end: float, status: str, error: str = "") -> Run:
    return Run(run.skill, end, status, error, duration_s=end - run.start, run_id=run.run_id)
