"""Finding the work of each skill in the lines of one rollout.

A skill begins when the user names it, which puts its text into the conversation, or when the model
reads its `SKILL.md`. It lasts until the turn ends or another skill begins.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twogate.base.reading import rows_if_readable
from twogate.base.times import time_or_none
from twogate.model.runs import Usage, version_of
from twogate.sources.agent_work import Turn, Work, mark_repeats, read_usage, without_cached_input
from twogate.sources.json_values import as_count, as_skill, as_table, as_text, content_text

_NAMED = re.compile(
    r"\s*<skill>\s*<name>([^<]{1,200})</name>\s*(?:<path>([^<]*)</path>)?(.*)", re.S
)
_READ = re.compile(
    r"\b(?:cat|sed(?! -i)|head|nl|bat|less|Get-Content|read_file)\b[^|;&>\n]{0,400}?"
    r"((?:[\w.:-]{1,100}[/\\]{1,4}){1,20})SKILL\.md"
)
_LISTED = re.compile(r"(?m)^- (.{1,200}?):(?: .*)? \(file: (.+)SKILL\.md\)$")
_EXIT_CODE = re.compile(r'(?m)(?:^Exit code:|^Process exited with code|"exit_code":) ?(-?\d+)')
_DECLINED = re.compile(r"(?i)(?:exec command |patch )?(rejected|aborted) by user")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_TOOL_ENDS = ("exec_command_end", "patch_apply_end", "mcp_tool_call_end")
# Rollouts write the first spelling, and `codex exec --json` the second.
TOOL_ITEMS = (
    *("CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall"),
    *("command_execution", "file_change", "mcp_tool_call"),
)


@dataclass(eq=False)
class Session:
    id: str
    parent: str  # the session that started it, if it is a subagent's
    works: list[Work]


def read_session(log: Path, until: float, notes: list[str]) -> Session:
    """Read one rollout up to `until`. A file that cannot be read adds a note, and has no works."""
    reader = _Reader(log.stem)
    for _, row in rows_if_readable(log, notes):
        if (time := time_or_none(row.get("timestamp"))) is not None and time <= until:
            reader.read(row, time)
    works = [work for turn in reader.turns for work in turn.works]
    for work in works:
        work.log = log
    parent = as_text(reader.meta.get("parent_thread_id"))
    mark_repeats([] if parent else works)
    return Session(as_text(reader.meta.get("id")) or log.stem, parent, works)


def usage_of(counts: dict[str, Any], model: str = "") -> Usage:
    keys = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    return without_cached_input(read_usage(counts, keys, model))


def tool_error(item: dict[str, Any]) -> str:
    """The error in an event or item that reports the end of a tool call; "" if it succeeded."""
    result = as_table(item.get("result"))
    reply = as_table(result.get("Ok"))
    failed = item.get("status") == "failed" or item.get("success") is False
    if not (failed or item.get("exit_code") or "Err" in result or reply.get("isError")):
        return ""
    said = (
        as_table(item.get("error")).get("message"),
        *(item.get(key) for key in ("error", "stderr", "aggregated_output")),
        result.get("Err"),
        content_text(reply.get("content")),
    )
    return next(filter(str.strip, map(as_text, said)), "a tool failed")


def _folders(path: str) -> list[str]:
    """The names in a path, innermost first."""
    return re.findall(r"[^/\\]+", path)[::-1]


class _Reader:
    """Reads a rollout's rows into turns. Each turn begins with the work of no skill."""

    def __init__(self, session: str) -> None:
        self.turns: list[Turn] = []
        self.meta: dict[str, Any] = {}
        self._session, self._model, self._prompt = session, "", ""
        self._listed: dict[str, str] = {}  # each skill's name, by its folder
        self._marks_turns = False  # older versions write no event at a turn's start or end
        self._replied = False
        self._totals: dict[str, Any] = {}
        # How the last command in the script at hand ended. None: it has run none.
        self._command_failed: bool | None = None

    @property
    def _work(self) -> Work:
        return self.turns[-1].works[-1]

    def read(self, row: dict[str, Any], time: float) -> None:
        kind, payload = row.get("type"), as_table(row.get("payload"))
        if not self.turns:
            self._next_turn("", time)
        if kind == "session_meta":
            self.meta = self.meta or payload
        elif kind == "turn_context":
            self._model = as_text(payload.get("model")) or self._model
        elif payload.get("role") == "developer":
            self._list_skills(content_text(payload.get("content")))
        elif as_count(row.get("ordinal")) < as_count(
            self.meta.get("subagent_history_start_ordinal")
        ):
            return  # a subagent's log opens with a copy of its parent's
        elif kind == "response_item":
            self._item(payload, time)
        elif kind == "event_msg":
            self._event(payload, time)

    def _list_skills(self, text: str) -> None:
        listed = _LISTED.findall(text.partition("### Available skills")[2])
        self._listed |= {folder: as_skill(name) for name, folder in listed}

    def _skill_at(self, path: str) -> str:
        """The name of the listed skill whose folder ends most like this one."""
        folders = _folders(path)
        for depth in range(len(folders), 0, -1):
            for folder, name in self._listed.items():
                if _folders(folder)[:depth] == folders[:depth]:
                    return name
        return folders[0] if "skills" in folders[1:] else ""

    def _begin(self, skill: str, time: float) -> Work:
        work = self.turns[-1].begin(skill, time)
        work.prompt = self._prompt
        return work

    def _item(self, item: dict[str, Any], time: float) -> None:
        kind, role, text = item.get("type"), item.get("role"), content_text(item.get("content"))
        if role == "user":
            self._list_skills(text)
            if named := _NAMED.match(text):
                work = self._begin(as_skill(named[1]), time)
                work.folder = (named[2] or "").removesuffix("SKILL.md")
                work.version = version_of(named[3])
            elif not text.lstrip().startswith(("<", "# AGENTS.md")):  # Codex's own additions
                self._prompt = text
            return
        if kind not in (*_CALLS, *_OUTPUTS) and role != "assistant":
            return
        self._replied = True
        given = item.get("arguments") or item.get("action") or item.get("input")
        read = item.get("name") != "apply_patch" and _READ.search(f"{item.get('name')} {given}")
        if read and (skill := self._skill_at(read[1])):
            self._begin(skill, time)
        work = self._work
        work.end = max(work.end, time)
        work.finished = role == "assistant" and not self._marks_turns
        work.answer = text if role == "assistant" else ""
        if kind in _OUTPUTS:
            self._output(as_text(item.get("call_id")), item.get("output"))

    def _output(self, call_id: str, output: Any) -> None:
        text = content_text(output) or content_text(as_table(output).get("content"))
        command_failed, self._command_failed = self._command_failed, None
        said = text.partition("Output:\n")[2].strip() or text or "a tool failed"
        script_failed = text.startswith("Script failed")
        if text.startswith("Script ") and command_failed is not None:
            # Its commands are counted already, so only a fault of the script itself is news.
            if script_failed and not command_failed:
                self._work.tool_ended(call_id, said)
        elif declined := _DECLINED.search(said) if script_failed else _DECLINED.match(text):
            if declined[1].lower() == "rejected":
                self._work.refused.add(call_id)
        else:
            # The exit code comes before what the command printed, or else at the very end.
            code = _EXIT_CODE.search(text[-200:] if text.startswith("{") else text[:200])
            failed = (code and code[1] != "0") or as_table(output).get("success") is False
            self._work.tool_ended(call_id, said if failed or script_failed else "")

    def _event(self, event: dict[str, Any], time: float) -> None:
        turn, kind = self.turns[-1], event.get("type")
        item = as_table(event.get("item"))
        if kind in ("task_started", "turn_started"):
            self._marks_turns = True
            self._next_turn(as_text(event.get("turn_id")), time)
        elif kind == "user_message" and self._replied and not self._marks_turns:
            self._next_turn("", time)
        elif kind == "token_count":
            self._tokens(as_table(event.get("info")))
        elif kind in ("task_complete", "turn_complete", "error"):
            error = event if kind == "error" else event.get("error")
            said = as_text(as_table(error).get("message")) or as_text(error)
            turn.close(time, None if error is None else "failed", said)
        elif kind == "turn_aborted":
            self._work.interrupted = event.get("reason") == "interrupted"
            turn.close(time, "cancelled")
        elif kind in _TOOL_ENDS or (item.get("type") in TOOL_ITEMS and kind != "item_started"):
            ended = item or event
            call_id, error = as_text(ended.get("call_id") or ended.get("id")), tool_error(ended)
            declined = ended.get("status") == "declined"
            self._command_failed = declined or bool(error)
            if declined:
                self._work.refused.add(call_id)
            else:
                self._work.tool_ended(call_id, error)

    def _tokens(self, info: dict[str, Any]) -> None:
        """Charge a reply, unless the total is unchanged: Codex repeats it with its rate limits."""
        totals, work = as_table(info.get("total_token_usage")), self._work
        if not info or (totals and totals == self._totals):
            return
        added = {key: as_count(totals[key]) - as_count(self._totals.get(key)) for key in totals}
        self._totals = totals
        counts = as_table(info.get("last_token_usage")) or added
        work.usage[f"{work.run_id}:{len(work.usage)}"] = usage_of(counts, self._model)

    def _next_turn(self, turn_id: str, time: float) -> None:
        if self.turns and not self._work.finished:
            self.turns[-1].close(self._work.end, "cancelled")
        # Early versions number the turns of each session from 1, so only a long id is unique.
        own_id = f"{self._session}:{len(self.turns)}"
        self.turns.append(Turn(turn_id if len(turn_id) > 12 else own_id))
        self.turns[-1].begin("", time)
        self._replied = False
