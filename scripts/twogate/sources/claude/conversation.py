"""Finding the work of each skill in the lines of one transcript.

A skill's work begins when the model calls it or the user types it, and lasts until the turn ends
or another skill begins. The `Skill` tool's own result only says that the skill was loaded.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from twogate.sources.claude.values import as_number, as_skill, as_table, as_text, as_time

_COMMAND = re.compile(r"<command-name>([^<]{1,200})</command-name>")
_TAGS = re.compile(r"</?tool_use_error>")
_INTERRUPTED = "[Request interrupted by user"
_DECLINED = "The user doesn't want to"


@dataclass(eq=False)
class Work:
    skill: str  # "" for what a subagent does outside any skill
    run_id: str
    prompt_id: str
    start: float
    end: float
    status: str = "success"
    error: str = ""
    model: str = ""
    loaded: bool = False
    forked: bool = False  # it ran in a subagent, whose outcome is its own
    finished: bool = False
    tokens: dict[str, tuple[int, int]] = field(default_factory=dict)  # by message: in, out
    agents: list[str] = field(default_factory=list)  # the subagents that it started

    def conclude(self, status: str, error: str = "") -> None:
        self.status, self.error, self.finished = status, error, True


def typed_run_id(prompt_id: str, skill: str) -> str:
    """A typed skill has no tool call to name it. The hook and the transcript share this."""
    return f"{prompt_id}:{skill}"


def works_in(rows: Iterable[dict[str, Any]], until: float, *, subagent: bool) -> list[Work]:
    """A subagent's first work is what it did before it called any skill."""
    reader = _Reader(subagent)
    for row in rows:
        kind = row.get("type")
        if kind not in ("user", "assistant"):
            continue
        time = as_time(row.get("timestamp"))
        if time is not None and time <= until:
            (reader.user if kind == "user" else reader.assistant)(row, time)
    return reader.works


class _Reader:
    def __init__(self, subagent: bool) -> None:
        self.works: list[Work] = []
        self._subagent = subagent
        self._prompt_id = ""
        self._current: Work | None = None
        self._typed: Work | None = None  # a slash command that may yet prove to be a built-in
        self._calls: dict[str, Work] = {}  # by the id of the Skill call
        self._unanswered: set[str] = set()
        self._replies: dict[str, Work | None] = {}  # who each message is charged to

    def user(self, row: dict[str, Any], time: float) -> None:
        self._prompt_id = as_text(row.get("promptId")) or self._prompt_id
        blocks = _blocks(row)
        results = [block for block in blocks if block.get("type") == "tool_result"]
        text = _text_of(blocks)
        for result in results:
            self._result(result, as_table(row.get("toolUseResult")), time)
        if text.startswith(_INTERRUPTED):
            self._end_turn("cancelled", "", time)
        elif self._subagent and not self.works:
            # A forked skill's text opens the transcript; any other subagent gets a plain prompt.
            self._begin(Work("", "", self._prompt_id, time, time, forked=bool(row.get("isMeta"))))
        elif row.get("isMeta"):
            if self._typed and not text.startswith("<local-command"):
                self._begin(self._typed)
        elif not results and not row.get("isCompactSummary"):
            self._prompt(row, text, time)

    def assistant(self, row: dict[str, Any], time: float) -> None:
        message, blocks = as_table(row.get("message")), _blocks(row)
        attributed = as_skill(row.get("attributionSkill"))
        if self._typed and attributed == self._typed.skill:
            self._begin(self._typed)
        self._typed = None
        if row.get("isApiErrorMessage"):
            self._end_turn("failed", _text_of(blocks) or "API error", time)
            return
        if message.get("model") == "<synthetic>":
            return  # written by Claude Code itself, as when a session is resumed
        self._charge(message, as_text(message.get("id")) or as_text(row.get("uuid")) or str(time))
        calls = [block for block in blocks if block.get("type") == "tool_use"]
        if work := self._current:
            work.end = max(work.end, time)
            work.finished = not calls and message.get("stop_reason") != "tool_use"
            if work.forked and not work.skill:
                work.skill, work.run_id = attributed, typed_run_id(work.prompt_id, attributed)
        for call in calls:
            self._call(call, time)

    def _prompt(self, row: dict[str, Any], text: str, time: float) -> None:
        if self._current and self._unanswered:
            self._current.conclude("cancelled")
        elif self._current:
            self._current.finished = True
        self._current = self._typed = None
        self._unanswered.clear()
        if text.lstrip().startswith("<command-") and (command := _COMMAND.search(text)):
            skill = as_skill(command[1])
            prompt = as_text(row.get("promptId")) or as_text(row.get("uuid")) or str(time)
            self._typed = Work(skill, typed_run_id(prompt, skill), prompt, time, time, loaded=True)

    def _call(self, call: dict[str, Any], time: float) -> None:
        call_id, given = as_text(call.get("id")), as_table(call.get("input"))
        skill = as_skill(given.get("skill") or given.get("command"))
        self._unanswered.add(call_id)
        if call.get("name") == "Skill" and skill and call_id not in self._calls:
            self._calls[call_id] = Work(skill, call_id, self._prompt_id, time, time)
            self.works.append(self._calls[call_id])

    def _result(self, result: dict[str, Any], detail: dict[str, Any], time: float) -> None:
        call_id, agent = as_text(result.get("tool_use_id")), as_text(detail.get("agentId"))
        self._unanswered.discard(call_id)
        called = self._calls.get(call_id)
        work = called or self._current
        if work is None or (called and called.loaded):
            return
        work.end = max(work.end, time)
        work.agents += [agent] if agent else []
        error = ""
        if result.get("is_error") or (called and detail.get("success") is False):
            error = _TAGS.sub("", _text_of(_listed(result.get("content")))) or "a tool failed"
        if error.startswith((_DECLINED, _INTERRUPTED)):
            work.conclude("cancelled")
        elif not called:
            # Failed calls are routine, so only one that nothing made good counts against a run.
            work.status, work.error = "partial" if error else "success", error
        elif error:
            work.conclude("failed", error)
        elif detail.get("status") == "forked":
            work.loaded = work.forked = work.finished = True
        else:
            work.loaded = True
            self._take_over(work)

    def _charge(self, message: dict[str, Any], message_id: str) -> None:
        """Each block of a reply is a line that repeats its usage, and the count grows."""
        work = self._replies.setdefault(message_id, self._current)
        usage = as_table(message.get("usage"))
        if work is None or not usage:
            return
        read, written = (
            int(as_number(usage.get(k)) or 0) for k in ("input_tokens", "output_tokens")
        )
        before = work.tokens.get(message_id, (0, 0))
        work.tokens[message_id] = max(before[0], read), max(before[1], written)
        work.model = as_text(message.get("model")) or work.model

    def _begin(self, work: Work) -> None:
        self.works.append(work)
        self._take_over(work)

    def _take_over(self, work: Work) -> None:
        if self._current:
            self._current.finished = True
        self._current, self._typed = work, None

    def _end_turn(self, status: str, error: str, time: float) -> None:
        if (work := self._current) and not work.finished:
            work.conclude(status, error)
            work.end = max(work.end, time)
        self._current = self._typed = None


def _blocks(row: dict[str, Any]) -> list[dict[str, Any]]:
    return _listed(as_table(row.get("message")).get("content"))


def _listed(content: Any) -> list[dict[str, Any]]:
    if isinstance(content, list):
        return [block for block in content if isinstance(block, dict)]
    return [{"type": "text", "text": content}]


def _text_of(blocks: list[dict[str, Any]]) -> str:
    return " ".join(as_text(block.get("text")) for block in blocks if block.get("type") == "text")
