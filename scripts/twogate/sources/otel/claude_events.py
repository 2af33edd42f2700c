"""Skill runs from the events that Claude Code exports as OpenTelemetry log records.

The events of one prompt share a `prompt.id`. No event marks the end of a turn, so a run is over
when an API error ends it, when the next prompt comes, or when its events have stopped for a while.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from twogate.base.times import MINUTE
from twogate.model.runs import Usage
from twogate.sources.agent_work import Turn, Work, mark_repeats, read_usage
from twogate.sources.json_values import as_count, as_number, as_skill, as_table, as_text
from twogate.sources.otel.otlp import scalar, time_of

UNNAMED = "custom_skill"  # what Claude Code calls your own skills, unless told to name them
_REDACTED = (UNNAMED, "third-party", "custom", "mcp")
_EVENTS = (
    *("user_prompt", "skill_activated", "api_request", "api_error"),
    *("tool_decision", "tool_result"),
)
_REFUSED, _INTERRUPTED = "user_reject", "user_abort"
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
# A reply that asks for a tool is followed by an event at once. A tool may be silent for longer.
_QUIET_AFTER_REPLY_S, _QUIET_AFTER_TOOL_S = MINUTE, 15 * MINUTE


@dataclass(frozen=True, slots=True)
class Event:
    """What a run needs of an event. Prompts and tool inputs are not kept."""

    session: str
    prompt: str
    time: float
    sequence: int
    name: str
    skill: str
    error: str
    decision: str  # who or what decided on a tool call
    usage: Usage | None


def read_event(record: dict[str, Any], attributes: dict[str, Any]) -> Event | None:
    names = (attributes.get("event.name"), record.get("eventName"), scalar(record.get("body")))
    name = next(filter(None, map(as_text, names)), "").removeprefix("claude_code.")
    stamps = (record.get(key) for key in ("timeUnixNano", "observedTimeUnixNano"))
    time = time_of(attributes.get("event.timestamp"), *stamps)
    if name not in _EVENTS or time is None:
        return None
    return Event(
        as_text(attributes.get("session.id")),
        as_text(attributes.get("prompt.id")),
        time,
        as_count(attributes.get("event.sequence")),
        name,
        _skill(name, attributes),
        _error(name, attributes),
        as_text(attributes.get("source")) if name == "tool_decision" else "",
        _usage(attributes) if name == "api_request" else None,
    )


def works_in(events: Iterable[Event], until: float) -> Iterator[Work]:
    """The work of each skill, finished or not, and what was done outside any."""
    sessions: dict[str, dict[str, list[Event]]] = {}
    # An export that was retried repeats its events.
    for event in sorted(dict.fromkeys(events), key=lambda event: (event.time, event.sequence)):
        if event.time <= until:
            prompts = sessions.setdefault(event.session, {})
            # Older versions give no id, so their events go to the latest prompt.
            latest = "" if event.name == "user_prompt" else next(reversed(prompts), "")
            prompt = event.prompt or latest or f"{event.session}:{event.time}"
            prompts.setdefault(prompt, []).append(event)
    for prompts in sessions.values():
        last_began = max(events[0].time for events in prompts.values())
        works = []
        for prompt, its_events in prompts.items():
            turn, last = Turn(prompt), its_events[-1]
            turn.begin("", its_events[0].time)
            for number, event in enumerate(its_events):
                _apply(turn, event, f"{prompt}:{number}")
            quiet_s = _QUIET_AFTER_REPLY_S if last.usage else _QUIET_AFTER_TOOL_S
            if last.name == "api_error":  # exported only once the retries have run out
                turn.close(last.time, "failed", last.error)
            elif last_began > last.time or until - last.time >= quiet_s:
                stopped = last.decision in (_REFUSED, _INTERRUPTED)
                turn.close(last.time, "cancelled" if stopped else None)
            works += turn.works
        mark_repeats(works)
        yield from works


def _apply(turn: Turn, event: Event, key: str) -> None:
    work = turn.works[-1]
    if event.name == "api_request" and work.skill == UNNAMED:
        # Requests name a skill of your own even where its activation does not.
        if event.skill not in (*_REDACTED, *(earlier.skill for earlier in turn.works)):
            work.skill, work.run_id = event.skill, f"{turn.id}:{event.skill}"
    elif event.skill and (event.skill not in _REDACTED or event.name == "skill_activated"):
        work = turn.begin(event.skill, event.time)
    if work.status == "failed" and not event.skill:
        work = turn.begin("", event.time)  # a fork died, and its caller goes on
    work.end = max(work.end, event.time)
    if event.usage:
        work.usage[key] = event.usage
        if work.status == "failed":  # it was only a subagent's error
            work.status, work.error = "success", ""
    elif event.decision == _REFUSED:
        work.refused.add(key)
    elif event.decision == _INTERRUPTED:
        work.interrupted = True
    elif event.name == "tool_result" and not event.skill:
        work.tool_ended(key, event.error)
    elif event.error and event.skill:  # the skill did not load, or its call to the model failed
        work.conclude("failed", event.error)


def _skill(name: str, attributes: dict[str, Any]) -> str:
    if name == "user_prompt":
        typed = attributes.get("command_source") == "custom"
        return as_skill(attributes.get("command_name")) if typed else ""
    if name == "tool_result":
        if attributes.get("tool_name") != "Skill":
            return ""
        with suppress(ValueError, RecursionError):
            given = as_table(json.loads(as_text(attributes.get("tool_parameters"))))
            return as_skill(given.get("skill_name")) or UNNAMED
        return UNNAMED
    return as_skill(attributes.get("skill.name"))


def _error(name: str, attributes: dict[str, Any]) -> str:
    if name != "api_error" and str(attributes.get("success")).lower() != "false":
        return ""
    said = as_text(attributes.get("error")) or as_text(attributes.get("error_type"))
    if name != "api_error":
        return said or "a tool failed"
    status = str(as_count(attributes.get("status_code")) or "")
    return f"API Error: {'' if status in said else status} {said}"


def _usage(attributes: dict[str, Any]) -> Usage:
    usage = read_usage(attributes, _TOKENS, as_text(attributes.get("model")))
    for_an_hour = as_count(attributes.get("cache_creation_1h_tokens"))
    return replace(
        usage, cost_usd=as_number(attributes.get("cost_usd")), cache_writes_1h=for_an_hour
    )
