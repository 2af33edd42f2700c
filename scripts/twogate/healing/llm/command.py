"""A program that reads a prompt on standard input and prints its reply, such as `claude -p`."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twogate.base.programs import Ran, run_program
from twogate.base.secrets import mask
from twogate.healing.llm import NoAnswer, Request

# `--safe-mode` came in Claude Code 2.1.169. These keep hooks and MCP servers out of an older one.
_BEFORE_SAFE_MODE = ("--strict-mcp-config", "--settings", '{"disableAllHooks": true}')


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    folder: Path
    model: str
    timeout_s: float

    @property
    def name(self) -> str:
        chosen = self.words[self.words.index("--model") + 1 :] if "--model" in self.words else ()
        return self.model or " ".join([Path(self.words[0]).name, *chosen[:1]])

    def reply(self, request: Request) -> Any:
        prompt = f"{request.instructions_with_schema}\n\n{request.material}\n"
        if Path(self.words[0]).stem == "claude":
            return self._ask_claude(request, prompt)
        ran = run_program(self.words, self.folder, prompt.encode(errors="replace"), self.timeout_s)
        if ran.failure:
            raise self._failed(ran, ran.stderr)
        return ran.stdout

    def _ask_claude(self, request: Request, prompt: str) -> Any:
        # With no tools, hooks or project, nothing in the material can make it act.
        words = [*self.words, *([] if {"-p", "--print"} & set(self.words) else ["-p"])]
        words += ["--output-format", "json", "--json-schema", json.dumps(request.schema)]
        words += ["--tools", "", "--no-session-persistence"]
        words += ["--model", self.model] if self.model and "--model" not in words else []
        if Path(words[0]).parent != Path() or words[0].startswith("."):
            words[0] = str(self.folder / words[0])
        with tempfile.TemporaryDirectory() as empty:
            stdin = prompt.encode(errors="replace")
            ran = run_program([*words, "--safe-mode"], Path(empty), stdin, self.timeout_s)
            if ran.failure and "unknown option" in ran.stderr and "--safe-mode" in ran.stderr:
                ran = run_program([*words, *_BEFORE_SAFE_MODE], Path(empty), stdin, self.timeout_s)
        try:
            result = dict(json.loads(ran.stdout))
        except (ValueError, TypeError, RecursionError):
            result = {}
        # An overloaded API still gives `subtype: success`, so that field is no guide.
        if ran.failure or result.get("is_error"):
            raise self._failed(ran, str(result.get("result") or ran.stderr))
        if "structured_output" not in result:
            raise NoAnswer("claude gave no structured output")
        return result["structured_output"]

    def _failed(self, ran: Ran, complaint: str) -> NoAnswer:
        said = f": {mask(complaint).strip()[-300:]}" if complaint.strip() else ""
        what = ran.failure or "reported an error"
        return NoAnswer(f"{Path(self.words[0]).name} {what}{said}", unreachable=True)
