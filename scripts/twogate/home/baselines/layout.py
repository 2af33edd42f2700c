"""The files' names, sections and columns, and each file as it is before anything is learned."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields

from twogate.base.markdown import table_head, table_row
from twogate.base.tables import written
from twogate.base.text import escape_markdown
from twogate.base.times import duration
from twogate.model.check_limits import CheckLimits
from twogate.model.prices import DEFAULT_PRICES
from twogate.model.skill_limits import SkillLimits

FORMAT = 2
FRESHNESS_DAYS = 14
WINDOW_DAYS = 14
MAIN_FILE = "baselines.md"
ARCHIVE_FILE = "incident-archive.md"
AUTOMATIC = "automatic"  # the Reason of an accepted change that settled by itself


@dataclass(frozen=True)
class Part:
    """A `##` section of `baselines.md`, with the rows that its table starts with."""

    title: str
    columns: tuple[str, ...]
    about: str
    rows: Sequence[Sequence[str]] = ()
    optional: tuple[str, ...] = ()  # columns that format 1 did not have

    def table(self) -> list[str]:
        rows = [table_row(map(escape_markdown, row)) for row in self.rows]
        return ["", *table_head(self.columns + self.optional), *rows] if self.columns else []

    def lines(self) -> list[str]:
        return ["", f"## {self.title}", "", *self.about.split("\n"), *self.table()]


def setting_name(field_name: str) -> str:
    return field_name.removesuffix("_s")


def _setting_rows(limits: type) -> list[tuple[str, str, str]]:
    return [
        (setting_name(field.name), _default(field.name, field.default), field.metadata["meaning"])
        for field in fields(limits)
    ]


def _default(field_name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    number = float(str(value))
    return duration(number) if field_name.endswith("_s") else written(number)


def _price_rows() -> list[tuple[str, ...]]:
    return [
        (p.model, *("" if n is None else written(n) for n in numbers))
        for p in DEFAULT_PRICES
        for numbers in [(p.input, p.cache_read, p.cache_write, p.output)]
    ]


INTRODUCTION = (
    "Your thresholds and settings, recent incidents, and what is usual for each metric.\n"
    "Edit it freely: a check reads it each time, and twogate changes only its own cells."
)
THRESHOLDS = Part(
    "Hard thresholds",
    ("Healthcheck", "Subject", "Actionable when"),
    "A breach is a finding, whatever the baseline says. Write `> 600`, `> 600 for 15m` or,\n"
    "for a skill, `consecutive_failures >= 2` or the budget `daily_cost_usd > 5`.\n"
    "Names may be globs.",
)
SETTINGS = Part(
    "Settings", ("Setting", "Value", "Meaning"), "For every check.", _setting_rows(CheckLimits)
)
SKILL_SETTINGS = Part(
    "Skill status thresholds", SETTINGS.columns, "For fleets of skills.", _setting_rows(SkillLimits)
)
PRICES = Part(
    "Prices",
    ("Model", "Input", "Cache read", "Cache write", "Output"),
    "US dollars for a million tokens, for runs that report no cost. Model is a glob, and your own\n"
    "rows are tried first. An empty cache cell means 0.1 (read) or 1.25 (write) times Input.",
    _price_rows(),
)
EXCLUDED = Part(
    "Excluded windows",
    ("Healthcheck", "Subject", "From", "To", "Reason"),
    "No refresh learns from these times (UTC).",
)
ACCEPTED = Part(
    "Accepted changes",
    ("Healthcheck", "Subject", "Since", "Reason"),
    "Intended step changes, from `twogate accept`. A refresh learns only from what came after.",
)
INCIDENTS = Part(
    "Incidents",
    ("ID", "Healthcheck", "Subject", "Kind", "Start", "End", "Peak", "Usual", "Review", "Note"),
    "From `check --record`. Set Review to `confirmed`, which keeps the incident out of the\n"
    f"baseline, or to `dismissed`, which mutes similar noise for 30 days. Older: `{ARCHIVE_FILE}`.",
    optional=("Component", "Suspect", "Issue"),
)
FRESHNESS = Part("Freshness", ("Healthcheck", "Refreshed"), "When each was last refreshed.")
SCORE_REFERENCES = Part(
    "Score references",
    ("Healthcheck", "Skill", "Mean", "Spread", "Scores", "Until", "Scorer", "Mark"),
    "Each skill's earlier scores, against which drift is measured. Delete a row to start afresh.",
)
PAGING = Part(
    "Paging",
    ("Healthcheck", "Alone", "Together", "Mark"),
    "What a page takes where a move is not known to be harm: one series of this strength, or\n"
    "several whose doublings add up to more than this. Change a number and its row is pinned.",
)
SUMMARY = Part(
    "Summary",
    ("Healthcheck", "Metric", "Low", "Median", "High", "Pattern", "Mark"),
    "Each metric is usually between Low and High; its detail is in `learned/HEALTHCHECK.md`.\n"
    "Change a number and its row is pinned: Mark no longer matches, refreshes leave it alone,\n"
    "and that band alone decides, at every hour. `twogate unpin` releases a row.",
)
PARTS = (
    *(THRESHOLDS, SETTINGS, SKILL_SETTINGS, PRICES, EXCLUDED, ACCEPTED, INCIDENTS),
    *(FRESHNESS, PAGING, SCORE_REFERENCES, SUMMARY),
)
FLEET_PARTS = (SKILL_SETTINGS, PRICES, SCORE_REFERENCES)

HEADER_KEYS = ("format", "last_refreshed", "freshness_threshold_days", "source_window_days")
HEADER = [
    "```toml",
    f"format = {FORMAT}",
    'last_refreshed = ""',
    f"freshness_threshold_days = {FRESHNESS_DAYS}",
    f"source_window_days = {WINDOW_DAYS}",
    "```",
]

LEARNED_TEMPLATE = f"""\
# Learned baselines

The detail behind the Summary of `../{MAIN_FILE}`. A refresh writes it, and a check judges by it.
Change a number and its row is pinned: Mark no longer matches, and refreshes leave the row alone.
`twogate unpin` releases it. You may write notes anywhere.

## Metrics

- A **View** row says how far the metric rises and falls on an ordinary day, seen in one way.
- A **Trait** row holds one fact about the metric.
- An **Hour** row is the usual band in that hour, in UTC unless a trait names a time zone. Noise is
  how much that hour varies, where 1 is the average hour. A pinned hour's band alone decides.
"""

ARCHIVE_TEMPLATE = "\n".join(
    [
        "# Incident archive",
        "",
        f"Incidents that have ended, moved here from `{MAIN_FILE}`. Their reviews still count.",
        *INCIDENTS.table(),
        "",
    ]
)


def baselines_template() -> str:
    lines = ["# Baselines", "", INTRODUCTION, "", *HEADER]
    parts = (part for part in PARTS if part is not PAGING)  # few homes need it
    return "\n".join(lines + [line for part in parts for line in part.lines()]) + "\n"


def learned_file(healthcheck: str) -> str:
    """Its path under `references/`. Names that differ only in odd characters share a file."""
    safe = re.sub(r"^\.|[^\w@. +-]", "_", healthcheck)
    return f"learned/{safe.encode()[:200].decode(errors='ignore')}.md"
