"""Telling an agent's logs from other files, by their place or their first lines."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.reading import open_text
from twogate.sources.claude.folders import ClaudeFolder

SKILL_FOLDERS = ("skills", ".claude/skills", ".agents/skills")  # at the top of a project
ROLLOUTS = "rollout-*.jsonl"
_SNIFFED_CHARACTERS = 1 << 16
_SNIFFED_FILES = 20  # of a folder
_JSON_FILE = re.compile(r"\.(?:jsonl?|ndjson)(?:\.gz)?$", re.IGNORECASE)
# A source's type, and what its files say near their start. A run log's rows have no `type`.
_SIGNS = {
    "otel": re.compile(r'"resource(?:Spans|Logs)"\s*:'),
    "codex": re.compile(r'"type"\s*:\s*"(?:session_meta|turn_context|response_item|event_msg)"'),
    "claude": re.compile(
        r'"(?:parentUuid|leafUuid|isSidechain)"\s*:'
        r'|"type"\s*:\s*"(?:queue-operation|file-history-snapshot)"'
        r'|\A(?=.*"type"\s*:\s*"(?:user|assistant)").*"message"\s*:\s*\{',
        re.DOTALL,
    ),
}


def agent_source_type(path: Path) -> str | None:
    """`claude`, `codex` or `otel` for such logs, or for a folder that Claude Code ran in."""
    if not path.is_dir():
        return _type_of_file(path)
    if (path / "projects").is_dir() or (path / "skills" / "logs").is_dir():
        return "claude"
    dated = (f"{start}*/*/*/{ROLLOUTS}" for start in ("", "sessions/"))
    if any(any(path.glob(pattern)) for pattern in (*dated, f"*/*/{ROLLOUTS}")):
        return "codex"
    held = next(filter(None, map(_type_of_file, json_files(path)[:_SNIFFED_FILES])), None)
    return held or ("claude" if ClaudeFolder.usual().transcripts_of(path) else None)


def json_files(folder: Path) -> list[Path]:
    """The JSON and JSON Lines files in the folder, then those one level down."""
    found = (path for pattern in ("*", "[!.]*/*") for path in sorted(folder.glob(pattern)))
    return [path for path in found if _JSON_FILE.search(path.name) and path.is_file()]


def codex_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()


def fleets_in_sight(folder: Path) -> list[tuple[str, Path]]:
    """What could be checked with no healthcheck: what it is, and the path to give `check`."""
    claude, codex = ClaudeFolder.usual(), codex_folder()
    logs = (folder / "runs.jsonl", folder / "memory" / "runs.jsonl")
    candidates = [
        ("the aeon fleet in this folder", folder, (folder / "aeon.yml").is_file()),
        *(("the run log in this folder", log, log.is_file()) for log in logs),
        ("Claude Code's skills", claude.root, claude.projects.is_dir()),
        ("Codex's skills", codex, (codex / "sessions").is_dir()),
    ]
    return [(what, path) for what, path, exists in candidates if exists]


def start_of(path: Path) -> str:
    """The first lines of a file, or "" if it cannot be read."""
    with suppress(InputError), open_text(path, sys.maxsize) as text:
        return text.read(_SNIFFED_CHARACTERS)
    return ""


def working_folders(logs: list[Path]) -> set[Path]:
    """The folders that these sessions ran in. Claude Code and Codex both call that `cwd`."""
    found = (re.search(r'"cwd"\s*:\s*"([^"\\\0]{1,255})"', start_of(log)) for log in logs)
    return {Path(match[1]) for match in found if match and os.path.isdir(match[1])}  # noqa: PTH112


def _type_of_file(path: Path) -> str | None:
    head = start_of(path).lstrip()
    if not head.startswith(("{", "[")):
        return None
    return next((kind for kind, sign in _SIGNS.items() if sign.search(head)), None)
