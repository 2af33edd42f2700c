"""What a fleet's git history adds to its snapshot: every run, score and change of schedule."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from twogate.base import limits
from twogate.base.errors import SourceError
from twogate.base.git import git, git_command, git_environment, top_level
from twogate.base.times import HOUR, parse_time
from twogate.model.runs import Revision, Schedule, Score
from twogate.sources.aeon.config import CONFIG_FILE, Entry, earlier_entries
from twogate.sources.aeon.state import STATE_FILE, StateLog

_PIPE_BYTES = 1 << 16

_SCORES = "memory/skill-health"
_SKILL_FILE = re.compile(r"skills/([^/]+)/SKILL\.md")

Configs = list[tuple[float, Mapping[str, Entry]]]


class Version(NamedTuple):
    path: str
    committed: float
    blob: str
    commit: str
    author: str


def versions_of(repository: Path, paths: Sequence[str], main_line: bool = False) -> list[Version]:
    """The files' versions, oldest first. With `main_line`, one on a branch dates from its merge."""
    walk = ["--first-parent", "-m"] if main_line else []
    form = ["--format=%ct %H %aN", "--raw", "--root", "--no-abbrev", "--no-renames", "--no-follow"]
    versions, committed, commit, author = [], "0", "", ""
    for line in git(repository, "log", *walk, *form, "HEAD", "--", *paths).splitlines():
        if line.startswith(":"):
            change, _, path = line.partition("\t")
            if (blob := change.split()[3]).strip("0"):
                versions.append(Version(path, float(committed), blob, commit[:7], author))
        elif line[:1].isdecimal():
            committed, commit, author = line.split(" ", 2)
    return versions[::-1]


def contents(repository: Path, versions: Sequence[Version]) -> Iterator[tuple[Version, bytes]]:
    """Yield each version's bytes in turn, as all of them together can come to gigabytes."""
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as wanted:
        wanted.write("".join(f"{version.blob}\n" for version in versions).encode())
        wanted.seek(0)
        with subprocess.Popen(
            git_command(repository, "cat-file", "--batch", "--buffer"),
            bufsize=_PIPE_BYTES,
            stdin=wanted,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=git_environment(),
        ) as process:
            assert process.stdout
            for version in versions:
                header = process.stdout.readline().split()
                if len(header) != 3:
                    raise SourceError(f"this clone lacks old versions of {version.path}")
                if int(header[2]) > limits.STATE_FILE_BYTES:
                    raise SourceError(f"an old version of {version.path} is over the size limit")
                yield version, process.stdout.read(int(header[2]) + 1)


@dataclass
class Past:
    state: StateLog = field(default_factory=StateLog)
    scores: list[Score] = field(default_factory=list)
    configs: Configs = field(default_factory=list)  # each with the time of its commit
    revisions: list[Revision] = field(default_factory=list)
    newcomers: list[float] = field(default_factory=list)  # when a person or a fork took it over
    lacking: str = ""  # why this is not the whole history; empty if it is


def read_past(root: Path) -> Past:
    """What the fleet's own git history holds. It borrows none from a repository around it."""
    top = top_level(root) if (root / ".git").exists() else None
    if top is None or top.resolve() != root.resolve():
        return Past(lacking="this folder is not the top of a git repository")
    try:
        return _read(root)
    except SourceError as error:
        return Past(lacking=f"its git history cannot be read ({error.problem})")


def schedules_of(
    configs: Configs, first_outcomes: Mapping[str, float], until: float, dialect: str
) -> Iterator[Schedule]:
    """A row for each change. What has a record but no entry is a leftover, and is disabled."""
    before: Mapping[str, Entry] = {}
    first = configs[0][1]
    for skill in sorted(set(first_outcomes) - set(first)):
        yield Schedule(skill, None, enabled=False, dialect=dialect)
    for committed, entries in configs:
        for skill in {**before, **entries}:
            old, new = before.get(skill), entries.get(skill, Entry(enabled=False))
            if old and (old.enabled, old.schedule) == (new.enabled, new.schedule):
                continue
            # A skill that ran before the first commit was enabled at some unknown earlier time.
            undated = entries is first and (
                committed > until or first_outcomes.get(skill, committed) < committed
            )
            yield Schedule(
                skill, None if undated else committed, new.schedule, new.enabled, dialect
            )
        before = entries


def _read(root: Path) -> Past:
    from concurrent.futures import ThreadPoolExecutor

    shallow = git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
    if not git(root, "rev-list", "--max-count=1", "--ignore-missing", "HEAD"):
        return Past(lacking="the repository has no commits")
    past = Past(lacking="this is a shallow checkout" if shallow else "")
    # Each walk visits every commit, and git does not hold Python's lock while it does.
    with ThreadPoolExecutor(1) as pool:
        configs = pool.submit(_main_line, root)
        versions = versions_of(root, [STATE_FILE, _SCORES])
        for version, content in contents(root, versions):
            if version.path == STATE_FILE:
                past.state.add_earlier(content)
            elif score := _score(PurePosixPath(version.path).stem, content):
                past.scores.append(score)
        past.configs, past.revisions, past.newcomers = configs.result()
    if not past.state.sightings and (root / STATE_FILE).exists():
        past.lacking = past.lacking or "no run has been committed"
    return past


def _main_line(root: Path) -> tuple[Configs, list[Revision], list[float]]:
    """What the edits of `aeon.yml` and of the skills give to `Past`."""
    configs: Configs = []
    versions = versions_of(root, [CONFIG_FILE, "skills"], main_line=True)
    for version, content in contents(root, [v for v in versions if v.path == CONFIG_FILE]):
        if (entries := earlier_entries(content.decode("utf-8-sig", "replace"))) is not None:
            # Clocks differ between the machines that commit, but the order of commits is sure.
            configs.append((max(version.committed, configs[-1][0] if configs else 0), entries))
    revisions = skill_revisions(versions)
    models: dict[str, str] = {}
    for committed, entries in configs:
        for skill, entry in entries.items():
            if entry.enabled and entry.model and models.get(skill) != entry.model:
                models[skill] = entry.model
                revisions.append(Revision(skill, committed, "model", entry.model))
    first_edits = {v.author: v.committed for v in reversed(versions) if "[bot]" not in v.author}
    return configs, revisions, sorted([*first_edits.values(), *_departures(root)])


def _departures(root: Path) -> Iterator[float]:
    """For each remote, a moment just before the first commit that it lacks, as a fork has."""
    for remote in git(root, "remote").split():
        own = git(root, "log", "--format=%ct", "HEAD", "--not", f"--remotes={remote}").split()
        yield from (min(map(float, own)) - HOUR,) if own else ()  # a run begins before its commit


def skill_revisions(versions: Sequence[Version]) -> list[Revision]:
    return [
        Revision(found[1], version.committed, "version", version.commit)
        for version in versions
        if (found := _SKILL_FILE.fullmatch(version.path))
    ]


def _score(skill: str, content: bytes) -> Score | None:
    """The latest score in one version of a skill's file, which alone has a time and flags."""
    with suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        latest = json.loads(content)
        ts, value = parse_time(str(latest["last_analyzed"])), float(latest["quality_score"])
        flags = latest.get("flags")
        if 1 <= value <= 5:
            return Score(
                skill, ts, value, tuple(map(str, flags)) if isinstance(flags, list) else ()
            )
    return None
