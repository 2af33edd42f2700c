"""Runs from spans that follow OpenTelemetry's GenAI conventions.

Each invocation of an agent or workflow is a run. Where the agent loads skills, the run goes by the
skill's name instead. A trace that calls a model outside any agent is one run of its service.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from twogate.model.runs import RunStatus, Usage
from twogate.sources.agent_work import ABANDONED_AFTER_S, Turn, Work, without_cached_input
from twogate.sources.json_values import as_count, as_number, as_skill, as_table, as_tables, as_text
from twogate.sources.otel.otlp import attributes_of, time_of

_INVOCATIONS = ("invoke_agent", "invoke_workflow")
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_CANCELLED = re.compile(r"(?i)cancell?ed|KeyboardInterrupt")
# Under `gen_ai.usage.`: the current name of each count, then the names that it had before.
_COUNTS = (
    ("input_tokens", "prompt_tokens"),
    ("output_tokens", "completion_tokens"),
    ("cache_read.input_tokens", "cache_read_input_tokens"),
    ("cache_write.input_tokens", "cache_creation.input_tokens", "cache_creation_input_tokens"),
)


@dataclass(eq=False, slots=True)
class Span:
    """What a run needs of a span. Prompts and replies are not kept."""

    id: str
    parent_id: str
    start: float
    end: float
    operation: str = ""  # "" for a span that is not a GenAI one, such as an HTTP request
    agent: str = ""
    version: str = ""
    skill: str = ""
    skill_version: str = ""
    error: str = ""
    cancelled: bool = False
    usage: Usage | None = None
    children: list["Span"] = field(default_factory=list)


def read_span(record: dict[str, Any], attributes: dict[str, Any]) -> Span | None:
    def text(*keys: str) -> str:
        return next(filter(None, (as_skill(attributes.get(key)) for key in keys)), "")

    name, trace = as_text(record.get("name")), as_text(record.get("traceId"))
    start, end = time_of(record.get("startTimeUnixNano")), time_of(record.get("endTimeUnixNano"))
    # Claude Code's own spans repeat what its events say.
    if start is None or end is None or name.startswith("claude_code."):
        return None
    usage = _usage(attributes, text("gen_ai.response.model", "gen_ai.request.model"))
    operation = text("gen_ai.operation.name") or ("chat" if usage else "")
    in_name = as_skill(name.partition(f"{operation} ")[2]) if operation in _INVOCATIONS else ""
    parent = as_text(record.get("parentSpanId")).strip("0") and record["parentSpanId"]
    return Span(
        f"{trace}/{as_text(record.get('spanId')) or start}",
        f"{trace}/{parent}" if parent else "",
        start,
        max(start, end),
        operation,
        text("gen_ai.agent.name", "gen_ai.workflow.name") or in_name or text("service.name"),
        text("gen_ai.agent.version", "service.version"),
        text("gen_ai.skill.name"),
        text("gen_ai.skill.version"),
        _error(record, text("error.type")),
        bool(_CANCELLED.search(text("error.type"))),
        usage,
    )


def works_in(spans: Iterable[Span], until: float) -> Iterator[Work]:
    by_id = {span.id: span for span in spans}  # an export that was retried repeats its spans
    tops: list[Span] = []
    orphans: dict[str, list[Span]] = {}
    for span in by_id.values():
        if parent := by_id.get(span.parent_id):
            parent.children.append(span)
        elif span.parent_id:
            orphans.setdefault(span.parent_id, []).append(span)
        else:
            tops.append(span)
    tops += (_missing_parent(*family) for family in orphans.items())
    while tops:
        top = tops.pop()
        steps, agents = _steps_under(top)
        tops += agents
        # A span is exported when it ends, so a missing parent may be an agent still at work.
        wait_s = ABANDONED_AFTER_S if top.id in orphans else 0
        if top.end + wait_s <= until and any(step.operation for step in steps):
            yield from _works(top, steps)


def _missing_parent(span_id: str, children: list[Span]) -> Span:
    start, end = min(span.start for span in children), max(span.end for span in children)
    return Span(span_id, "", start, end, children=children)


def _steps_under(top: Span) -> tuple[list[Span], list[Span]]:
    """The spans of this run, `top` included, and the other agents that it invoked."""
    steps, agents, waiting = [top], [], list(top.children)
    while waiting:
        span = waiting.pop()
        # A client's span and a server's may both describe one invocation.
        same = top.operation in _INVOCATIONS and span.agent == top.agent
        if span.operation in _INVOCATIONS and not same:
            agents.append(span)
        else:
            steps.append(span)
            waiting += span.children
    return sorted(steps, key=lambda span: span.start), agents


def _works(top: Span, steps: list[Span]) -> list[Work]:
    turn = Turn(top.id)
    # What the agent did before it loaded its first skill is charged to that skill.
    first_skill = next((step.skill for step in steps if step.skill), "")
    named = top if top.operation else next(step for step in steps if step.operation)
    work = turn.begin(first_skill or named.agent or "agent", top.start)
    for step in steps:
        if step.skill and step.skill != work.skill:
            work.end = step.start
            work = turn.begin(step.skill, step.start)
        work.version = step.skill_version or work.version or ("" if first_skill else named.version)
        if step.operation == "execute_tool":
            work.tools[step.id] = step.error
        if step.usage and not _has_usage_below(step):
            work.usage[step.id] = step.usage
    # Without an agent's span, nothing but the last call says how the work ended.
    calls = [step for step in steps if step.operation]
    ended = top if top.error or top.operation in _INVOCATIONS else max(calls, key=lambda s: s.end)
    if_error: RunStatus = "cancelled" if ended.cancelled else "failed"
    turn.close(top.end, if_error if ended.error else "success", ended.error)
    return turn.works


def _has_usage_below(span: Span) -> bool:
    """Whether a span inside this one counts tokens, which this one then only repeats."""
    waiting = list(span.children)
    while waiting:
        if (child := waiting.pop()).usage:
            return True
        waiting += child.children
    return False


def _usage(attributes: dict[str, Any], model: str) -> Usage | None:
    found = [
        next(filter(None, (attributes.get(f"gen_ai.usage.{name}") for name in names)), None)
        for names in _COUNTS
    ]
    cost = as_number(attributes.get("gen_ai.usage.cost"))
    if not any(found) and cost is None:
        return None
    read, written, cache_reads, cache_writes = map(as_count, found)
    return without_cached_input(Usage(read, written, cache_reads, cache_writes, cost, model))


def _error(record: dict[str, Any], error_type: str) -> str:
    status = as_table(record.get("status"))
    if not error_type and status.get("code") not in _ERROR_CODES:
        return ""
    thrown = (attributes_of(e).get("exception.message") for e in as_tables(record.get("events")))
    said = as_text(status.get("message")) or next(filter(None, map(as_text, thrown)), "")
    parts = [said] if error_type in said else [error_type, said]
    return ": ".join(filter(None, parts)) or "the span ended in an error"
