"""Skill runs from Claude Code's transcripts: a session's file, and one for each subagent."""

import json
import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from twogate.base.reading import rows_if_readable
from twogate.model.runs import Run
from twogate.sources.agent_work import mark_repeats, runs_of
from twogate.sources.claude.conversation import SkillWork, works_in
from twogate.sources.json_values import as_table

_SIGNS_OF_A_SKILL = (b'"Skill"', b"command-name", b'"attributionSkill"')


def sessions_in(path: Path) -> list[Path]:
    """The transcripts of one session, one project's folder, or the folder of all projects."""
    if not path.is_dir():
        return [path] if path.exists() else []
    files = {file for start in ("", "*/") for file in path.glob(f"{start}*.jsonl")}
    # A session whose own file is gone may have left its subagents' behind.
    parents = (sub.parent for start in ("*/", "*/*/") for sub in path.glob(f"{start}subagents"))
    return sorted(files | {folder.with_name(f"{folder.name}.jsonl") for folder in parents})


def transcript_runs(
    sessions: list[Path], until: float, notes: list[str]
) -> tuple[list[Run], tuple[Run, ...]]:
    """The runs that had finished by `until`, and what was spent outside them.

    A file that cannot be read adds a note.
    """
    by_id: dict[str, SkillWork] = {}
    unnamed = []
    for work in (work for session in sessions for work in _session_works(session, until, notes)):
        if not work.run_id:
            unnamed.append(work)
        # A resumed or forked session repeats its parent's lines, perhaps only the first.
        elif work.run_id not in by_id or work.end > by_id[work.run_id].end:
            by_id[work.run_id] = work
    return runs_of([*by_id.values(), *unnamed], until)


def _session_works(session: Path, until: float, notes: list[str]) -> list[SkillWork]:
    own = [session] if session.is_file() else []
    theirs = sorted((session.parent / session.stem / "subagents").rglob("agent-*.jsonl"))
    if not any(map(_may_hold_a_skill, own + theirs)):
        return works_in(_replies_in(own + theirs), until, subagent=False)
    works = [work for path in own for work in _works(path, until, notes, subagent=False)]
    subagents: dict[str, SkillWork] = {}
    for path in theirs:
        if found := _works(path, until, notes, subagent=True):
            subagents[path.stem.removeprefix("agent-")] = found[0]
            works += found[1:]
    for work in works:
        _absorb_subagents(work, subagents)
    works += _typed_forks(works, subagents)
    mark_repeats(works)
    for work in works:
        work.log = session
    # The subagents that are left worked for no skill, or are charged to it already.
    for work in subagents.values():
        works.append(SkillWork("", "", work.start, work.end, usage=work.usage))
    return works


def _replies_in(paths: list[Path]) -> Iterator[dict[str, Any]]:
    """The rows with token counts, which are all that matters of a session with no skill."""
    for path in paths:
        with suppress(OSError), path.open("rb") as lines:
            for line in lines:
                if b'"output_tokens"' in line:
                    with suppress(ValueError, RecursionError):
                        yield as_table(json.loads(line))


def _may_hold_a_skill(path: Path) -> bool:
    """Whether the file's bytes mention a skill. That is far quicker to find out than to parse."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw:
            return raw[:2] != b'{"' or any(raw.find(sign) >= 0 for sign in _SIGNS_OF_A_SKILL)
    except (OSError, ValueError):
        return True  # the reader will say what is wrong


def _works(path: Path, until: float, notes: list[str], *, subagent: bool) -> list[SkillWork]:
    return works_in((row for _, row in rows_if_readable(path, notes)), until, subagent=subagent)


def _absorb_subagents(work: SkillWork, subagents: dict[str, SkillWork]) -> None:
    """Add what its subagents used, at any depth. It is unfinished while one of them is at work."""
    agents = list(work.agents)
    while agents:
        agent = agents.pop()
        if not (theirs := subagents.pop(agent, None)):
            continue
        agents += theirs.agents
        work.absorb(theirs)
        if agent in work.waiting:
            work.end = max(work.end, theirs.end)
            work.waiting -= {agent} if theirs.finished else set()
        if work.forked and agent in work.agents:
            work.version = work.version or theirs.version
            work.answer, work.folder = theirs.answer, theirs.folder
            # Its own transcript has the error, where a notification has only a summary.
            if work.status == "success" or theirs.status == "failed":
                work.status, work.error = theirs.status, theirs.error
    work.finished = work.finished and not work.waiting


def _typed_forks(works: list[SkillWork], subagents: dict[str, SkillWork]) -> Iterator[SkillWork]:
    """The forked skills that the user typed, which show only in their subagents' transcripts."""
    called = {(work.skill, work.prompt_id) for work in works}
    for work in list(subagents.values()):
        if work.skill and (work.skill, work.prompt_id) not in called:
            work.forked = False  # it is the subagent, so the outcome is already its own
            _absorb_subagents(work, subagents)
            yield work
