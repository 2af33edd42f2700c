"""What is watched, and what sources return. Times are seconds since the epoch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from twogate.settings import Settings

if TYPE_CHECKING:  # numpy stays unimported so that `twogate record` starts quickly
    import numpy as np
    from numpy.typing import NDArray

    Floats: TypeAlias = NDArray[np.float64]
    Bools: TypeAlias = NDArray[np.bool_]
else:
    Floats = Bools = object

Span: TypeAlias = tuple[float, float]

RUN_STATUSES = ("success", "failed", "partial", "cancelled")
# The `[[metric]]` keys that every source understands.
METRIC_KEYS = frozenset(
    {"name", "role", "worse", "query", "unit", "step", "counter", "sparse", "volume", "min_volume"}
    | {"persistence", "band", "margin", "depends_on"}
)


@dataclass(frozen=True)
class Metric:
    """One `[[metric]]` table. `settings` is the table itself, for a backend's own keys."""

    name: str
    role: str = "impact"  # or "context"
    worse: str = "both"  # or "high", "low"
    query: str = ""
    unit: str = ""
    step_s: float = 0  # 0: the source's step, or else the spacing of the samples
    counter: bool = False  # only ever grows; judged by its increase in each step
    sparse: bool = False  # published only when not zero
    volume: str = ""  # for a ratio, the metric that counts what it is a ratio of
    min_volume: float = 0
    persistence: int = 0  # samples in a row outside the band; 0: the default for its step
    percentiles: tuple[float, float] | None = None  # a plain band such as (5, 95)
    margin: float | None = None  # the smallest move that matters, as a share of the median
    depends_on: tuple[str, ...] = ()
    per_run: bool = False  # a sample for each run of a skill, so uneven times are expected
    settings: Settings = field(default_factory=Settings, compare=False)


@dataclass(frozen=True)
class Healthcheck:
    """A service or fleet, as its file describes it for one environment."""

    name: str
    root: Path  # relative paths start here
    source: Settings
    metrics: tuple[Metric, ...] = ()
    env: str = "prod"
    settings: Settings = field(default_factory=Settings)  # the whole file: [[notify]], [model] ...

    @property
    def source_type(self) -> str:
        return self.source.text("type").lower()


@dataclass(frozen=True, eq=False)
class Series:
    """Samples with strictly increasing times and finite values; a missing one is left out."""

    name: str  # the subject: the metric's name, then `{label="value"}` if it has many series
    metric: Metric
    times: Floats
    values: Floats
    thin: Floats | None = None  # times of a ratio's samples left out for their low volume

    def __len__(self) -> int:
        return len(self.times)

    def between(self, after: float, until: float) -> Series:
        """The samples with `after < time <= until`."""
        first, stop = self.times.searchsorted((after, until), side="right")
        times, values = self.times[first:stop], self.values[first:stop]
        return Series(self.name, self.metric, times, values, self.thin)


@dataclass(frozen=True)
class Missing:
    """Something that a source could not supply, and why."""

    subject: str
    why: str
    unreachable: bool = False  # the backend failed or refused, as opposed to having no data


@dataclass(frozen=True)
class Run:
    """One finished run of a skill. `ts` is when its outcome was recorded."""

    skill: str
    ts: float
    status: str  # one of RUN_STATUSES
    error: str = ""
    score: float | None = None
    flags: tuple[str, ...] = ()
    duration_s: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    model: str = ""
    run_id: str = ""
    attempt: int = 1


@dataclass(frozen=True)
class Schedule:
    """How a skill is scheduled from `ts` on. `ts` is None when nothing says since when."""

    skill: str
    ts: float | None
    schedule: str = ""  # a cron expression; empty, or a word such as "reactive", has no slots
    enabled: bool = True
    dialect: str = "standard"  # or "aeon"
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


@dataclass(frozen=True)
class Totals:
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
    # What analysis has worked out from the rest. `replace` starts it afresh.
    memo: dict[str, object] = field(default_factory=dict, init=False, repr=False, compare=False)
