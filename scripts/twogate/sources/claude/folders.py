"""Where Claude Code keeps its files, and where our hook keeps its own."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

HISTORY = ".history.json"


@dataclass(frozen=True)
class ClaudeFolder:
    root: Path

    @classmethod
    def usual(cls) -> "ClaudeFolder":
        return cls(Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser())

    @property
    def projects(self) -> Path:
        return self.root / "projects"

    @property
    def skill_logs(self) -> Path:
        """The folder of other hooks' logs, which may be the root itself."""
        return self.root if _holds_skill_logs(self.root) else self.root / "skills" / "logs"

    @property
    def hook_state(self) -> Path:
        """Our hook's folder. It is outside the plugin's, which an update replaces."""
        return self.root / "twogate"

    @property
    def hook_log(self) -> Path:
        return self.hook_state / "runs.jsonl"

    @property
    def hook_error(self) -> Path:
        return self.hook_state / "hook-error.txt"

    def transcripts_of(self, project: Path) -> Path | None:
        """Where the sessions that ran in a folder are kept, if any did."""
        kept = self.projects / re.sub(r"[^A-Za-z0-9]", "-", str(project.resolve()))[:255]
        return kept if kept.is_dir() else None

    def has_records(self) -> bool:
        return self.projects.is_dir() or self.skill_logs.is_dir() or self.hook_log.is_file()


def _holds_skill_logs(folder: Path) -> bool:
    return (folder / HISTORY).is_file() or any(folder.glob("*/*/????-??-??.jsonl"))
