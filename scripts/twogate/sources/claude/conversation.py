"""Finding the work of each skill in the lines of one transcript.

A skill's work begins when the model calls it or the user types it, and lasts until the turn ends
or another skill begins. The `Skill` tool's own result only says that the skill was loaded. Work
that was handed to a subagent in the background goes on until a `<task-notification>` reports back.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from twogate.base.times import HOUR, time_or_none
from twogate.model.runs import RunStatus, Usage, version_of
from twogate.sources.agent_work import Work, read_usage
from twogate.sources.json_values import (
    as_count,
    as_skill,
    as_table,
    as_tables,
    as_text,
    content_text,
)

_TAGS = re.compile(r"</?tool_use_error>")
_INTERRUPTED = "[Request interrupted by user"
_DECLINED = "The user doesn't want to"
_NOTIFICATION = "<task-notification>"
_TASK_STATUSES: dict[str, RunStatus] = {"completed": "success", "failed": "failed"}
_BY_THE_PERSON = ("user_reject", "user_abort")
_USAGE_KEYS = (
    *("input_tokens", "output_tokens"),
    *("cache_read_input_tokens", "cache_creation_input_tokens"),
)


@dataclass(eq=False)
class SkillWork(Work):
    arguments: str = ""
    loaded: bool = False
    forked: bool = False  # it ran in a subagent, whose outcome is its own
    agents: list[str] = field(default_factory=list)  # the subagents that it started
    waiting: set[str] = field(default_factory=set)  # those still at work in the background


def usage_of(counts: dict[str, Any], model: str = "") -> Usage:
    for_an_hour = as_count(as_table(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return replace(read_usage(counts, _USAGE_KEYS, model), cache_writes_1h=for_an_hour)


def fork_error(answer: Any) -> str:
    """The error of a forked skill that died, or "". Claude Code gives it as a good answer."""
    return as_text(answer) if as_text(answer).startswith("API Error") else ""


def in_background(result: dict[str, Any]) -> bool:
    """Whether a tool's result only says that a subagent has been started."""
    return result.get("background") is True or result.get("status") == "async_launched"


def typed_run_id(prompt_id: str, skill: str) -> str:
    """The id that the hook and the transcript both give a skill that was typed."""
    return f"{prompt_id}:{skill}"


def works_in(rows: Iterable[dict[str, Any]], until: float, *, subagent: bool) -> list[SkillWork]:
    """Each skill's work, and then each hour's outside any.

    A subagent's first work is what it did before it called a skill.
    """
    reader = _Reader(subagent)
    steps = {"user": reader.user, "assistant": reader.assistant, "attachment": reader.attachment}
    for row in rows:
        step = steps.get(as_text(row.get("type")))
        if step and (time := time_or_none(row.get("timestamp"))) is not None and time <= until:
            step(row, time)
    return [*reader.works, *reader.outside.values()]


class _Reader:
    def __init__(self, subagent: bool) -> None:
        self.works: list[SkillWork] = []
        self.outside: dict[float, SkillWork] = {}  # by the hour
        self._subagent = subagent
        self._prompt_id = self._asked = ""
        self._current: SkillWork | None = None
        self._typed: SkillWork | None = None  # a slash command that may yet prove to be a built-in
        self._calls: dict[str, SkillWork] = {}  # by the id of the Skill call
        self._background: dict[str, SkillWork] = {}  # by the id of a subagent, and of its call
        self._unanswered: set[str] = set()
        self._replies: dict[str, SkillWork] = {}  # who each message is charged to

    def user(self, row: dict[str, Any], time: float) -> None:
        self._prompt_id = as_text(row.get("promptId")) or self._prompt_id
        content = as_table(row.get("message")).get("content")
        results = [block for block in as_tables(content) if block.get("type") == "tool_result"]
        text = content_text(content)
        for result in results:
            self._result(result, row, time)
        if text.startswith(_INTERRUPTED):
            self._end_turn("cancelled", "", time)
        elif self._subagent and not self.works:
            # A forked skill's text opens the transcript; any other subagent gets a plain prompt.
            forked = bool(row.get("isMeta"))
            self._begin(SkillWork("", "", time, time, prompt_id=self._prompt_id, forked=forked))
            self._instructions(text)
        elif text.lstrip().startswith(_NOTIFICATION):
            self._notification(text, time)
        elif row.get("isMeta"):
            if self._typed and not text.startswith("<local-command"):
                self._begin(self._typed)
            self._instructions(text)
        elif not results and not row.get("isCompactSummary"):
            self._prompt(row, text, time)

    def attachment(self, row: dict[str, Any], time: float) -> None:
        """Read a notification that came in the middle of a turn."""
        text = content_text(as_table(row.get("attachment")).get("prompt"))
        if text.lstrip().startswith(_NOTIFICATION):
            self._notification(text, time)

    def assistant(self, row: dict[str, Any], time: float) -> None:
        message = as_table(row.get("message"))
        attributed = as_skill(row.get("attributionSkill"))
        if self._typed and attributed == self._typed.skill:
            self._begin(self._typed)
        self._typed = None
        if row.get("isApiErrorMessage"):
            self._end_turn("failed", content_text(message.get("content")) or "API error", time)
            return
        if message.get("model") == "<synthetic>":
            return  # written by Claude Code itself, as when a session is resumed
        reply_id = as_text(message.get("id")) or as_text(row.get("uuid")) or str(time)
        self._charge(message, reply_id, time)
        calls = [b for b in as_tables(message.get("content")) if b.get("type") == "tool_use"]
        if work := self._current:
            work.end = max(work.end, time)
            work.finished = not calls and message.get("stop_reason") != "tool_use"
            work.answer = "" if calls else content_text(message.get("content")) or work.answer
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
        self._asked = text
        if text.lstrip().startswith("<command-") and (
            skill := as_skill(_tag("command-name", text))
        ):
            prompt = as_text(row.get("promptId")) or as_text(row.get("uuid")) or str(time)
            self._typed = SkillWork(skill, typed_run_id(prompt, skill), time, time, loaded=True)
            self._typed.prompt_id, self._typed.arguments = prompt, _tag("command-args", text)
            self._asked = self._typed.prompt = f"/{skill} {self._typed.arguments}".strip()

    def _instructions(self, text: str) -> None:
        """Note the skill's folder, and its version: a hash of its text without the arguments."""
        work = self._current
        if work is None or work.version or not text.startswith("Base directory"):
            return
        work.folder = text.partition("\n")[0].partition(": ")[2].strip()
        body, appended, _ = text.partition("\n")[2].partition("\nARGUMENTS: ")
        body = body if appended else body.replace(work.arguments, "")
        work.version = version_of(" ".join(body.split())) if body.strip() else ""

    def _call(self, call: dict[str, Any], time: float) -> None:
        call_id, given = as_text(call.get("id")), as_table(call.get("input"))
        skill = as_skill(given.get("skill") or given.get("command"))
        self._unanswered.add(call_id)
        if call.get("name") == "Skill" and skill and call_id not in self._calls:
            work = self._calls[call_id] = SkillWork(skill, call_id, time, time)
            work.prompt_id, work.arguments = self._prompt_id, as_text(given.get("args"))
            work.prompt = self._asked
            self.works.append(work)

    def _result(self, result: dict[str, Any], row: dict[str, Any], time: float) -> None:
        detail = as_table(row.get("toolUseResult"))
        call_id, agent = as_text(result.get("tool_use_id")), as_text(detail.get("agentId"))
        self._unanswered.discard(call_id)
        called = self._calls.get(call_id)
        work = called or self._current
        if work is None or (called and called.loaded):
            return
        work.end = max(work.end, time)
        work.agents += [agent] if agent else []
        if in_background(detail):
            work.waiting.add(agent or call_id)
            self._background |= dict.fromkeys(filter(None, (agent, call_id)), work)
        error = fork_error(detail.get("result")) if called else ""
        if result.get("is_error") or (called and detail.get("success") is False):
            error = _TAGS.sub("", content_text(result.get("content"))) or "a tool failed"
        decided_by = as_table(row.get("permissionDecision")).get("source")
        if error.startswith(_INTERRUPTED) or row.get("toolCallEnded") == "stopped_during_run":
            work.interrupted = True
            work.conclude("cancelled")
        elif error.startswith(_DECLINED) or decided_by in _BY_THE_PERSON:
            work.refused.add(call_id)
            work.conclude("cancelled")
        elif not called:
            work.tool_ended(call_id, error)
        elif error:
            work.forked = detail.get("status") == "forked"
            work.conclude("failed", error)
        elif detail.get("status") == "forked":
            work.loaded = work.forked = work.finished = True
        else:
            work.loaded = True
            self._take_over(work)

    def _notification(self, text: str, time: float) -> None:
        """End a piece of background work, and let the skill that waited for it go on."""
        task, call_id = _tag("task-id", text), _tag("tool-use-id", text)
        owner = self._background.pop(task, None) or self._background.pop(call_id, None)
        if owner is None:  # a shell command, or a subagent that no skill started
            if self._current:
                self._current.finished = False
            return
        self._background.pop(call_id, None)
        owner.waiting -= {task, call_id}
        owner.end = max(owner.end, time)
        status = _TASK_STATUSES.get(_tag("status", text), "cancelled")
        error = (_tag("summary", text) or "its subagent failed") if status == "failed" else ""
        if owner.forked and owner is not self._current:
            owner.conclude(status, error)
            if self._current and self._current.finished:
                self._current = None
            return
        owner.tool_ended(call_id or task, error)
        owner.finished = False
        if self._current is None or self._current.finished:
            self._current = owner
        elif owner is not self._current:  # another skill is at work, and takes the news
            owner.finished = True

    def _charge(self, message: dict[str, Any], reply_id: str, time: float) -> None:
        """Keep a reply's largest usage: it has a line for each block, and the count grows."""
        if not (counts := as_table(message.get("usage"))):
            return
        if reply_id not in self._replies:
            idle = self.outside.setdefault(time // HOUR, SkillWork("", "", time, time))
            idle.end = max(idle.end, time)
            self._replies[reply_id] = self._current or idle
        charged, usage = (
            self._replies[reply_id].usage,
            usage_of(counts, as_text(message.get("model"))),
        )
        if usage.output_tokens >= charged.get(reply_id, usage).output_tokens:
            charged[reply_id] = usage

    def _begin(self, work: SkillWork) -> None:
        self.works.append(work)
        self._take_over(work)

    def _take_over(self, work: SkillWork) -> None:
        if self._current:
            self._current.finished = True
        self._current, self._typed = work, None

    def _end_turn(self, status: RunStatus, error: str, time: float) -> None:
        if (work := self._current) and (not work.finished or work.waiting):
            work.conclude(status, error)
            work.interrupted = status == "cancelled"
            work.end = max(work.end, time)
            work.waiting.clear()
            self._background = {key: w for key, w in self._background.items() if w is not work}
        self._current = self._typed = None


def _tag(name: str, text: str) -> str:
    """What stands between `<name>` and `</name>`."""
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()
