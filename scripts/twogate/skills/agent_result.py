"""The JSON that `claude -p` or `codex exec` prints about its own run."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from twogate.model.runs import Usage
from twogate.sources.agent_work import read_usage
from twogate.sources.claude import conversation
from twogate.sources.codex.rollout import TOOL_ITEMS, tool_error, usage_of
from twogate.sources.json_values import as_count, as_number, as_table, as_tables, as_text

_BY_MODEL = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


@dataclass
class AgentResult:
    error: str = ""  # empty when it succeeded
    answer: str = ""
    usage: list[Usage] = field(default_factory=list)
    cost_usd: float | None = None
    tools_failed: list[bool] | None = None  # for each tool call; None when they are not printed
    session: str = ""
    may_be_totals: bool = True  # the counts include the session's earlier runs, if it had any


def agent_result(stdout: str) -> AgentResult | None:
    """Read an agent's result from what it printed. None if there is no such result."""
    if '"result"' not in stdout and '"turn.' not in stdout:
        return None
    messages = _messages(stdout)
    if results := [m for m in messages if m.get("type") == "result" and _is_claudes(m)]:
        return _claude(results[-1], messages)
    if any(m.get("type") in ("turn.completed", "turn.failed") for m in messages):
        return _codex(messages)
    return None


def _messages(stdout: str) -> list[dict[str, Any]]:
    """The JSON objects in the output, among any other lines that a wrapper printed."""
    messages: list[dict[str, Any]] = []
    for text in (stdout, *stdout.split("\n")):
        with suppress(ValueError, RecursionError):
            value = json.loads(text) if text.lstrip().startswith(("{", "[")) else None
            messages += as_tables(value) or as_tables([value])
            if text is stdout and messages:
                break
    return messages


def _is_claudes(result: dict[str, Any]) -> bool:
    return "is_error" in result or "total_cost_usd" in result


def _claude(result: dict[str, Any], messages: list[dict[str, Any]]) -> AgentResult:
    answer, subtype = as_text(result.get("result")), as_text(result.get("subtype"))
    error = conversation.fork_error(answer)
    # An API error still has `subtype: success`, and some other errors have `is_error: false`.
    if result.get("is_error") or subtype.startswith("error"):
        listed = result.get("errors") if isinstance(result.get("errors"), list) else None
        error = "; ".join(map(str, listed or ())) or answer or subtype or "is_error"
    # `usage` leaves out subagents, so it serves only where there are no totals for each model.
    own = conversation.usage_of(as_table(result.get("usage")))
    usage = _by_model(result.get("modelUsage")) or [own] * bool(result.get("usage"))
    cost = as_number(result.get("total_cost_usd", result.get("cost_usd")))
    may_be_totals = sum(each.output_tokens for each in usage) > own.output_tokens
    steps = [as_table(m.get("message")) for m in messages if m.get("type") in ("user", "assistant")]
    blocks = (block for step in steps for block in as_tables(step.get("content")))
    failed = [bool(block.get("is_error")) for block in blocks if block.get("type") == "tool_result"]
    session = as_text(result.get("session_id"))
    return AgentResult(
        error, answer, usage, cost, failed if steps else None, session, may_be_totals
    )


def _by_model(table: Any) -> list[Usage]:
    return [
        replace(
            read_usage(counts, _BY_MODEL, model),
            cache_writes_1h=as_count(counts.get("cacheCreationEphemeral1hInputTokens")),
            is_total=True,
        )
        for model, counts in as_table(table).items()
        if isinstance(counts, dict)
    ]


def _codex(events: list[dict[str, Any]]) -> AgentResult:
    result, failed = AgentResult(), []
    for event in events:
        kind, item = event.get("type"), as_table(event.get("item"))
        if kind == "thread.started":
            result.session = as_text(event.get("thread_id"))
        elif kind == "turn.completed":
            result.usage.append(replace(usage_of(as_table(event.get("usage"))), is_total=True))
        elif kind == "turn.failed":
            result.error = as_text(as_table(event.get("error")).get("message")) or "the turn failed"
        elif kind == "item.completed" and item.get("type") == "agent_message":
            result.answer = as_text(item.get("text"))
        elif kind == "item.completed" and item.get("type") in TOOL_ITEMS:
            failed += [] if item.get("status") == "declined" else [bool(tool_error(item))]
    result.tools_failed = failed
    return result
