"""Recording as a Claude Code hook. Only the standard library may be imported from here.

A skill's start is kept in a small file until its turn ends. A turn with no skill costs one look
for that file.
"""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from twogate.documents.run_log import append_runs
from twogate.errors import InputError
from twogate.sources.claude.folders import ClaudeFolder
from twogate.sources.claude.hook_events import ENDINGS, Started, ended, started
from twogate.sources.claude.transcripts import session_runs
from twogate.sources.claude.values import as_text
from twogate.system.jsonl import read_rows
from twogate.system.reading import decode, parse_json, safe_name
from twogate.system.secrets import mask
from twogate.system.writing import Writer
from twogate.text import one_line
from twogate.times import WEEK, iso


def record_hook(payload: bytes, log: Path | None = None) -> None:
    """Never raises or prints, so as not to disturb its host. `review` shows what went wrong."""
    folder, now = ClaudeFolder.usual(), time.time()
    try:
        event = parse_json(decode(payload, "stdin"), "stdin")
        if not isinstance(event, dict) or not as_text(event.get("hook_event_name")):
            raise InputError("this is not a hook's JSON", where="stdin")
        session = safe_name(as_text(event.get("session_id")) or "unknown", "session id")
        begun = folder.hook_state / "begun" / f"{session}.jsonl"
        if run := started(event, now):
            Writer().append(begun, json.dumps(asdict(run) | {"error": mask(run.error)}) + "\n")
        elif event["hook_event_name"] in ENDINGS and begun.exists():
            _close(begun, event, log or folder.hook_log, now)
            folder.hook_error.unlink(missing_ok=True)
    except Exception as error:
        with suppress(Exception):
            Writer().write(folder.hook_error, f"{iso(now)}: {one_line(mask(str(error)), 300)}\n")


def _close(path: Path, event: dict[str, Any], log: Path, now: float) -> None:
    writer = Writer()
    with writer.lock(path.parent):
        rows = [row for _, row in read_rows(path, [], lenient=True)] if path.exists() else []
        begun = list({row["run_id"]: Started(**row) for row in rows}.values())
        # The transcript adds tokens and failed tools, but it can lag behind, or be switched off.
        transcript = as_text(event.get("transcript_path"))
        told = session_runs(Path(transcript), now + 1, []) if transcript else []
        fuller = {run.run_id: run for run in told}
        append_runs(log, [fuller.get(r.run_id, r) for r in ended(begun, event, now)], writer)
        path.unlink(missing_ok=True)
        for left in path.parent.glob("*.jsonl"):  # by sessions that were killed
            if now - left.stat().st_mtime > WEEK:
                left.unlink()
