"""Adding up a skill's run from the steps that an agent's log records.

Claude Code, Codex and OpenTelemetry each record model replies and tool calls, not runs. Their
readers collect those steps in a `Work`, which becomes a `Run` once it is over.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from twogate.base.secrets import mask
from twogate.base.text import one_line, without_colours
from twogate.base.times import HOUR, MINUTE
from twogate.model.runs import Run, RunStatus, Usage
from twogate.sources.json_values import as_count

ABANDONED_AFTER_S = HOUR  # an unfinished run that was active more recently may still be going
_AT_ONCE_S = 5 * MINUTE
ERROR_ROOM = 470  # characters, which leaves a run log's row room for an exit code
_ERROR_LINES = 3
_MANY_ERRORS = 3


def read_usage(counts: Mapping[str, Any], keys: Sequence[str], model: str = "") -> Usage:
    """Read a call's counts. `keys` name its input, output, cache reads and cache writes."""
    read, written, cache_reads, cache_writes = (as_count(counts.get(key)) for key in keys)
    return Usage(read, written, cache_reads, cache_writes, model=model)


def without_cached_input(usage: Usage) -> Usage:
    """Take the cached tokens out of the input, for a vendor that counts them in it."""
    uncached = usage.input_tokens - usage.cache_reads - usage.cache_writes
    return replace(usage, input_tokens=uncached) if uncached >= 0 else usage


@dataclass(eq=False)
class Work:
    """One skill's steps or, with "" as its skill, what the agent did outside any."""

    skill: str
    run_id: str
    start: float
    end: float
    status: RunStatus = "success"
    error: str = ""
    finished: bool = False
    version: str = ""
    usage: dict[str, Usage] = field(default_factory=dict)  # by the reply's id
    tools: dict[str, str] = field(default_factory=dict)  # by the call's id: its error, or ""
    log: Path | None = None  # the file that records it, which serves as the run's link
    prompt_id: str = ""
    prompt: str = ""
    answer: str = ""  # its last message, unless it called a tool after that
    folder: str = ""
    refused: set[str] = field(default_factory=set)  # the ids of calls that the person refused
    interrupted: bool = False
    run_again: bool = False

    def conclude(self, status: RunStatus, error: str = "") -> None:
        self.status, self.error, self.finished = status, error, True

    def tool_ended(self, call_id: str, error: str) -> None:
        """Count a tool call. Failures are routine, so only a failed last call makes it partial."""
        error = self.tools[call_id] = error or self.tools.get(call_id, "")
        self.status, self.error = "partial" if error else "success", error

    def absorb(self, subagent: "Work") -> None:
        """Count a subagent's calls to models and tools as this work's."""
        self.usage |= subagent.usage
        self.tools |= subagent.tools
        self.refused |= subagent.refused

    def is_over(self, at: float) -> bool:
        return self.finished or at - self.end > ABANDONED_AFTER_S

    def run(self) -> Run:
        errors = Counter(filter(None, self.tools.values()))
        error = self.error
        if not error and errors.total() >= max(_MANY_ERRORS, len(self.tools) / 2):
            error = errors.most_common(1)[0][0]  # it finished, but this is what it ran into
        # A tool prints the cause last, and an API first.
        error = (
            one_line(mask(without_colours(error)), ERROR_ROOM)
            if self.status == "failed"
            else last_words(error)
        )
        run = Run(
            self.skill,
            self.end,
            self.status if self.finished else "cancelled",
            error,
            duration_s=round(self.end - self.start, 3),
            run_id=self.run_id or f"{self.start}:{self.skill}",
            tool_calls=len(self.tools),
            tool_errors=errors.total(),
            version=self.version,
            url=self.log.absolute().as_uri() if self.log else "",
            interrupted=self.interrupted,
            refused_calls=len(self.refused),
            run_again=self.run_again,
            prompt=self.prompt,
            answer=self.answer,
            folder=self.folder,
        )
        return with_usage(run, list(self.usage.values()))


@dataclass
class Turn:
    """The skills used in answering one prompt. Each works until the next one begins."""

    id: str
    works: list[Work] = field(default_factory=list)

    @property
    def current(self) -> Work | None:
        return self.works[-1] if self.works else None

    def begin(self, skill: str, time: float) -> Work:
        """Hand the turn to a skill. One that is loaded again carries on its earlier run."""
        work = next((work for work in self.works if work.skill == skill), None)
        if work:
            self.works.remove(work)
        if self.current:
            self.current.finished = True
        self.works.append(work or Work(skill, f"{self.id}:{skill}", time, time, prompt_id=self.id))
        self.works[-1].finished = False
        return self.works[-1]

    def close(self, time: float, status: RunStatus | None = None, error: str = "") -> None:
        """End the turn. With no `status`, the last skill keeps the one from its tool calls."""
        if not (last := self.current):
            return
        last.end = max(last.end, time)
        last.conclude(status or last.status, error if status else last.error)
        for work in self.works:
            # Skills that one prompt names are loaded together, and the work is charged to the last.
            if not work.usage and not work.tools and work.status == "success":
                work.end = last.end
                work.conclude(last.status, last.error)


def last_words(printed: str) -> str:
    """The end of what a failing program printed, masked and then cut to one line."""
    lines = [line for line in mask(without_colours(printed)).splitlines() if line.strip()]
    traceback = any(line.startswith("Traceback (most recent call last)") for line in lines)
    last = lines[-1:] if traceback else lines[-_ERROR_LINES:]
    while len(last) > 1 and len(" ".join(last)) > ERROR_ROOM:
        last = last[1:]
    return one_line(" ".join(last), ERROR_ROOM)


def mark_repeats(works: Iterable[Work]) -> None:
    """Mark each run of one session after which the person at once ran the same skill again."""
    runs = sorted((work for work in works if work.skill), key=lambda work: work.start)
    latest: dict[str, Work] = {}
    for work in runs:
        if (last := latest.get(work.skill)) and last.prompt_id != work.prompt_id:
            last.run_again = work.start - last.end <= _AT_ONCE_S
        latest[work.skill] = work


def runs_of(works: Iterable[Work], until: float) -> tuple[list[Run], tuple[Run, ...]]:
    """The skills' finished runs, and all other spending, each oldest first.

    A reply that is in several works, as after a session is resumed, is charged once.
    """
    runs: list[Run] = []
    outside: list[Run] = []
    charged: set[str] = set()
    for work in sorted(works, key=lambda work: not (work.skill and work.is_over(until))):
        if work.skill and work.is_over(until):
            runs.append(work.run())
        elif calls := [usage for key, usage in work.usage.items() if key not in charged]:
            outside.append(with_usage(Run("", work.end, "success"), calls))
        charged.update(work.usage)
    return sorted(runs, key=lambda run: run.ts), tuple(sorted(outside, key=lambda run: run.ts))


def with_usage(run: Run, calls: list[Usage]) -> Run:
    """The run with the totals of these calls. Its model is the one that handled most tokens."""
    if not calls:
        return run
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    tokens: Counter[str] = Counter()
    for call in calls:
        if call.model:
            tokens[call.model] += call.input_tokens + call.output_tokens + call.cache_reads
    return replace(
        run,
        input_tokens=sum(call.input_tokens for call in calls),
        output_tokens=sum(call.output_tokens for call in calls),
        cached_tokens=sum(call.cache_reads + call.cache_writes for call in calls),
        cache_write_tokens=sum(call.cache_writes for call in calls),
        cache_write_1h_tokens=sum(call.cache_writes_1h for call in calls),
        usage=tuple(calls),
        cost_usd=round(sum(costs), 6) if costs else None,
        model=one_line(max(tokens, key=tokens.__getitem__, default=run.model), 200),
    )


def with_steady_versions(runs: list[Run]) -> list[Run]:
    """Drop a skill's versions if they differ in most of its consecutive runs, oldest first.

    A version is a hash of the instructions as the model saw them. A skill that has live values
    filled into its instructions would seem to have been edited before every run.
    """
    versions: dict[str, list[str]] = {}
    for run in runs:
        if run.version:
            versions.setdefault(run.skill, []).append(run.version)
    unsteady = {
        skill
        for skill, seen in versions.items()
        if 2 * sum(old != new for old, new in pairwise(seen)) > len(seen) - 1
    }
    return [replace(run, version="") if run.skill in unsteady else run for run in runs]


def installed_since(file: Path, until: float) -> float | None:
    """A time by which this SKILL.md was there, if that is known."""
    since = min(file.stat().st_mtime, file.parent.stat().st_mtime)
    return since if since <= until else None
