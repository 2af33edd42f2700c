"""What is learned of a metric: exactly what its Markdown rows hold, and nothing else."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

HOURS = 24
SLOTS = 2 * HOURS  # the rows of a weekday, then those of a weekend day
WEEK_HOURS = 7 * HOURS  # counted from Monday 00:00
SATURDAY, SUNDAY = 5 * HOURS, 6 * HOURS  # the hour of the week at which each begins
# The key of an hour's row is `hour + HOURS * k`, where k is an index into these.
DAY_NAMES = ("", "weekend", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
MONDAY_ROWS = HOURS * DAY_NAMES.index("mon")  # the first key of the single weekdays' rows

# The names of a baseline's limits, label and traits, as its rows show them.
RECORD, JUMP, HELD, DRIFT, ORDINARY = "record", "jump", "held", "drift", "ordinary"
ZONE = "time zone"
STEP = "step (s)"
CENTRE = "overall median"
MINUTE_PAST = "medians stand at minute"
FROZEN_AFTER = "frozen after (s)"
WEEKEND_UNSEEN = "weekend unseen"
WEEKDAY_UNSEEN = "weekday unseen"
PROVISIONAL = "provisional, from (s)"
SILENCE = "usual silence (s)"
EARLIER = "earlier median"
GROWTH, GROWTH_FROM = "growth a day", "growth from (time)"
LONG_MEDIAN, LOWEST, HIGHEST = "long-term median", "long-term lowest", "long-term highest"
CREEP_SINCE = "creep since (time)"
LEARNED_UNTIL = "learned until (time)"
# What format 2 had in its place. The next refresh reads the first two, and removes all four.
ONCE_HELD = "held since (time)", "left out from (time)", "held direction", "left out until (time)"
ACCEPTED = "accepted (time)"
# For each side of the band: how far, and for how long, a stretch is taken for dismissed noise.
DISMISSED = {
    1: ("dismissed rise", "dismissed rise lasts (s)"),
    -1: ("dismissed fall", "dismissed fall lasts (s)"),
}

# What each limit, trait and label means. It is printed in the row, for whoever edits it.
MEANINGS: dict[str, str] = {
    RECORD: "This far from the overall median is a finding",
    JUMP: "A sample this far from the last half hour is a finding",
    HELD: "A spike or a cliff of this size, held for three samples, is a finding",
    DRIFT: "A half-hour median this far from the usual value is a finding",
    ORDINARY: "An ordinary day's largest move, by which a move is weighed for a page",
    ZONE: "The zone of the hours and days below",
    STEP: "Seconds between samples",
    CENTRE: "The median of all hours",
    MINUTE_PAST: "The usual value glides between hourly medians set at this minute",
    FROZEN_AFTER: "A value that does not change for this long is a finding",
    WEEKEND_UNSEEN: "1 until a weekend is learned; a quieter one is then no finding",
    WEEKDAY_UNSEEN: "1 until a working day is learned; a busier one is then no finding",
    PROVISIONAL: "Learned from so little history that only a large move leaves the band",
    SILENCE: "How long it ordinarily goes with no sample or, if it is traffic, no events",
    EARLIER: "The median before it settled at this level; for a week, a return is no finding",
    GROWTH: "Steady growth that is expected each day",
    GROWTH_FROM: "The bands are those of this moment; growth is added from here",
    LONG_MEDIAN: "The level that slow creep is measured from",
    LOWEST: "The lowest value ever learned; low sensitivity reports what is under it",
    HIGHEST: "The highest value ever learned; low sensitivity reports what is over it",
    CREEP_SINCE: "When the metric was first far from its long-term median",
    LEARNED_UNTIL: "Trouble since then has been left out of these rows",
    ACCEPTED: "The latest accepted change that these rows include",
    DISMISSED[1][0]: "A rise of up to this much was dismissed as noise",
    DISMISSED[1][1]: "For how long such a rise is taken for noise",
    DISMISSED[-1][0]: "A fall of up to this much was dismissed as noise",
    DISMISSED[-1][1]: "For how long such a fall is taken for noise",
}


class Band(NamedTuple):
    """One row. `noise` is how much this hour strays compared with the metric's average hour."""

    low: float
    median: float
    high: float
    noise: float = 1.0
    pinned: bool = False


class Limit(NamedTuple):
    """How far one view of the metric moves on an ordinary day."""

    rise: float
    fall: float


@dataclass(frozen=True)
class Baseline:
    """`hours` maps an hour in `zone` to its band; see DAY_NAMES for weekends and single weekdays.

    A metric with no daily pattern has no rows for ordinary hours, and `pooled` is then the band.
    Otherwise `pooled` spans them and is only a summary, until a person pins it. A person may
    have added or deleted any row.
    """

    pooled: Band
    hours: Mapping[int, Band] = field(default_factory=dict)
    limits: Mapping[str, Limit] = field(default_factory=dict)
    traits: Mapping[str, float] = field(default_factory=dict)
    pinned_names: frozenset[str] = frozenset()  # the limits, traits and labels a person changed
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def zone(self) -> str:
        return self.labels.get(ZONE, "UTC")

    @property
    def provisional(self) -> bool:
        """Whether it was learned from under a day of history, and finds only large moves."""
        return PROVISIONAL in self.traits

    @property
    def has_pins(self) -> bool:
        bands = (self.pooled, *self.hours.values())
        return bool(self.pinned_names) or any(band.pinned for band in bands)

    @property
    def idle_pins(self) -> list[str]:
        """The rows that a person wrote or changed, and that no rule reads."""
        return sorted(self.pinned_names - MEANINGS.keys())

    def band(self, hour: int, weekend: bool) -> Band:
        """For an ordinary day. In order: a pinned hour, a pinned summary, the hour, `pooled`."""
        hourly = (self.hours.get(hour + HOURS) if weekend else None) or self.hours.get(hour)
        if hourly is None or (self.pooled.pinned and not hourly.pinned):
            return self.pooled
        return hourly


@dataclass(frozen=True)
class PageLimits:
    """What a page takes in one healthcheck, where a move is not known to be harm."""

    alone: float = 2  # the strength of one series
    together: float = 4  # doublings, summed over all series; no one series gives more than this


@dataclass(frozen=True)
class ScoreReference:
    """A skill's earlier mean score, kept so that a slow slide cannot drag its yardstick along."""

    mean: float
    spread: float  # standard deviation of those scores
    scores: int
    until: float  # the time of the last of them
    scorer: str = ""
