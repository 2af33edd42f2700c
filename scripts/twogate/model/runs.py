"""A fleet of skills: its runs, schedules and scores. Times are seconds since the epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias, get_args

from twogate.model.series import Missing

RunStatus: TypeAlias = Literal["success", "failed", "partial", "cancelled"]
SkillStatus: TypeAlias = Literal[
    "CRITICAL", "SILENT", "DEGRADED", "FLAPPING", "WARNING", "HEALTHY", "NO DATA"
]

CLOCK_SKEW_S = 300  # how far the clocks of two machines may differ
TOKEN_COUNTS = ("input_tokens", "output_tokens", "cache_reads", "cache_writes", "cache_writes_1h")
RUN_STATUSES: tuple[RunStatus, ...] = get_args(RunStatus)
SKILL_STATUSES: tuple[SkillStatus, ...] = get_args(SkillStatus)  # worst first


@dataclass(frozen=True, slots=True)
class Usage:
    """What one call to a model used. `input_tokens` leaves out the cached ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_reads: int = 0
    cache_writes: int = 0
    cost_usd: float | None = None  # only as reported
    model: str = ""
    cache_writes_1h: int = 0  # the part of `cache_writes` that is kept for an hour, and costs more
    is_total: bool = False  # of several calls, so its size says nothing of long-context prices


@dataclass(frozen=True, slots=True)
class Run:
    """One finished run of a skill. `ts` is when its outcome was recorded; None is "not known"."""

    skill: str
    ts: float
    status: RunStatus
    error: str = ""  # a success may have one too, such as a message that could not be sent
    score: float | None = None
    flags: tuple[str, ...] = ()
    duration_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    model: str = ""
    run_id: str = ""
    attempt: int = 1
    cached_tokens: int | None = None  # read from or written to a cache; not in `input_tokens`
    cache_write_tokens: int | None = None  # the part of `cached_tokens` that was written
    cost_usd: float | None = None  # only as reported: see `prices.cost_of`
    tool_calls: int | None = None
    tool_errors: int | None = None
    version: str = ""  # as the skill states it, or a hash or commit of its SKILL.md
    url: str = ""
    cache_write_1h_tokens: int | None = None  # the part of `cache_write_tokens` kept for an hour
    usage: tuple[Usage, ...] = ()  # where given, it adds up to the counts above and sets the cost
    # What the person did, where a transcript shows it.
    interrupted: bool = False  # they stopped it; its status is "cancelled"
    refused_calls: int = 0  # tool calls that they refused; these are not in `tool_errors`
    run_again: bool = False  # they ran the same skill again at once
    # What it was asked, and its last message. These are not masked, and never go into a run log.
    prompt: str = field(default="", repr=False, compare=False)
    answer: str = field(default="", repr=False, compare=False)
    folder: str = ""  # where the agent found the skill's files

    @property
    def tokens(self) -> int | None:
        """Input, cached and output together."""
        counts = self.input_tokens, self.cached_tokens, self.output_tokens
        return None if counts == (None, None, None) else sum(filter(None, counts))


class Revision(NamedTuple):
    """From `ts` on the skill has this version, or runs on this model."""

    skill: str
    ts: float
    aspect: Literal["version", "model"]
    value: str


@dataclass(frozen=True)
class LogEntry:
    """What a run wrote about itself, in its own words. The text is not to be trusted."""

    skill: str
    ts: float
    text: str
    where: str = ""


@dataclass(frozen=True)
class Schedule:
    """How a skill is scheduled from `ts` on. `ts` is None when nothing says since when."""

    skill: str
    ts: float | None
    schedule: str = ""  # a cron expression; empty, or a word such as "reactive", has no slots
    enabled: bool = True
    dialect: str = "standard"  # one of schedule.DIALECTS
    timezone: str = "UTC"


@dataclass(frozen=True)
class Counters:
    """A snapshot of one skill's lifetime totals, for when there is no full run log."""

    last_success: float | None = None
    last_failed: float | None = None
    last_dispatch: float | None = None
    total_runs: int | None = None
    total_successes: int | None = None
    consecutive_failures: int | None = None
    last_error: str = ""
    success_rate: float | None = None  # as stated, for when the totals are not
    last_score: float | None = None


@dataclass(frozen=True)
class Score:
    """One scoring of an output. `score` is None when the scoring itself failed."""

    skill: str
    ts: float
    score: float | None
    flags: tuple[str, ...] = ()
    reason: str = ""
    scorer: str = ""  # the model that judged; empty when not known or when no model did


@dataclass(frozen=True)
class EvalResult:
    skill: str
    ts: float
    name: str
    passed: bool
    detail: str = ""


@dataclass(frozen=True)
class TokenUse:
    """One success's tokens, even if `Fleet.runs` lacks it. `ts` may be only its day's end."""

    skill: str
    ts: float
    input_tokens: int
    output_tokens: int
    model: str = ""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None

    def added_to(self, run: Run) -> Run:
        return replace(
            run,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            model=self.model,
            cached_tokens=self.cached_tokens,
            cache_write_tokens=self.cache_write_tokens,
        )


class Totals(NamedTuple):
    """How a skill's runs ended in a period, without their order."""

    since: float
    until: float
    successes: int
    failures: int
    cancelled: int


@dataclass(frozen=True)
class Fleet:
    """All that is known of a fleet. Runs, schedules, scores and evals are oldest first."""

    runs: tuple[Run, ...] = ()
    schedules: tuple[Schedule, ...] = ()  # none: every skill is enabled and unscheduled
    counters: Mapping[str, Counters] = field(default_factory=dict)
    full_history: bool = True  # False: `runs` may have holes, and `counters` know more
    scores: tuple[Score, ...] = ()  # kept apart from runs; `Run.score` counts as well
    evals: tuple[EvalResult, ...] = ()
    restarts: Mapping[str, float] = field(default_factory=dict)  # when a repair was merged
    dependencies: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Undated histories, oldest first. They describe the same runs as `runs`, or older ones.
    accuracies: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # from 0 to 1
    durations_s: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    token_use: tuple[TokenUse, ...] = ()  # where given, it includes the tokens on `runs`
    totals: Mapping[str, Totals] = field(default_factory=dict)
    missing: tuple[Missing, ...] = ()
    notes: tuple[str, ...] = ()  # what the reader should know: a torn line, a shallow checkout
    # The skills on disk that could be used, each with the time it was installed, if known.
    installed: Mapping[str, float | None] = field(default_factory=dict)
    revisions: tuple[Revision, ...] = ()  # besides those that the runs show
    log: tuple[LogEntry, ...] = ()
    # Those of `dependencies` that a skill only names in its text, and does not declare.
    mentions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    starts: tuple[float, ...] = ()  # when it first ran, or ran again after it was forked or paused
    on_demand: bool = False  # people call these skills when they like, so none can be silent
    # What the agent spent while no skill was at work, oldest first. Each has "" as its skill.
    outside_skills: tuple[Run, ...] = ()
    # What analysis has worked out from the rest. `replace` starts it afresh.
    memo: dict[str, object] = field(default_factory=dict, init=False, repr=False, compare=False)


def version_of(text: str) -> str:
    """A short hash of a SKILL.md, the same whichever line endings it was saved with."""
    import hashlib  # slow to import, and seldom needed

    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:7]
