"""The files' names, sections and columns, and each file as it is before anything is learned."""

import re
from dataclasses import dataclass, fields

from twogate.base.markdown import table_head
from twogate.base.tables import written
from twogate.base.times import duration

FORMAT = 3
FRESHNESS_DAYS = 14
WINDOW_DAYS = 14
MAIN_FILE = "baselines.md"
ARCHIVE_FILE = "incident-archive.md"
AUTOMATIC = "automatic"  # the Reason of an accepted change that settled by itself


@dataclass(frozen=True)
class Part:
    """A `##` section of `baselines.md`."""

    title: str
    columns: tuple[str, ...]
    about: str
    optional: tuple[str, ...] = ()  # columns that format 1 did not have

    def table(self) -> list[str]:
        return ["", *table_head(self.columns + self.optional)]

    def lines(self) -> list[str]:
        return ["", f"## {self.title}", "", *self.about.split("\n"), *self.table()]


def setting_name(field_name: str) -> str:
    return field_name.removesuffix("_s")


def setting_rows(limits: type) -> list[tuple[str, str, str]]:
    """The name, default value and meaning of each setting."""
    return [
        (setting_name(field.name), _default(field.name, field.default), field.metadata["meaning"])
        for field in fields(limits)
    ]


def _default(field_name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    number = float(str(value))
    return duration(number) if field_name.endswith("_s") else written(number)


# An agent reads this file at every run, so its own words are few.
INTRODUCTION = "Edit it freely: each check reads it, and twogate changes only its own cells."
THRESHOLDS = Part(
    "Hard thresholds",
    ("Healthcheck", "Subject", "Actionable when"),
    "A breach is always a finding. Write `> 600 for 15m` or, for a skill, `daily_cost_usd > 5`.",
)
SETTINGS = Part(
    "Settings",
    ("Setting", "Value", "Meaning"),
    "Add a row to change a default. `settings.md` lists them.",
)
SKILL_SETTINGS = Part("Skill status thresholds", SETTINGS.columns, "The same, for skills.")
PRICES = Part(
    "Prices",
    ("Model", "Input", "Cache read", "Cache write", "Output"),
    "US dollars for a million tokens, in place of a list price. Model is a glob.",
)
EXCLUDED = Part(
    "Excluded windows",
    ("Healthcheck", "Subject", "From", "To", "Reason"),
    "No refresh learns from these times (UTC).",
)
ACCEPTED = Part(
    "Accepted changes",
    ("Healthcheck", "Subject", "Since", "Reason"),
    "New levels, from `twogate accept` or settled by a refresh. Delete a row to take it back.",
)
INCIDENTS = Part(
    "Incidents",
    ("ID", "Healthcheck", "Subject", "Kind", "Start", "End", "Peak", "Usual", "Review", "Note"),
    "Set Review to `confirmed` or `dismissed`. Harm stays out of the baseline until dismissed.",
    optional=("Component", "Suspect", "Issue", "Mechanism"),
)
FRESHNESS = Part("Freshness", ("Healthcheck", "Refreshed"), "When each was last refreshed.")
SCORE_REFERENCES = Part(
    "Score references",
    ("Healthcheck", "Skill", "Mean", "Spread", "Scores", "Until", "Scorer", "Mark"),
    "Drift is measured against these. Delete a row to start afresh.",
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
    "Each metric's usual band; the detail is in `learned/`. Change a number to pin its row:\n"
    "that band alone then decides, until `twogate unpin`.",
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
    """The path of a healthcheck's detail under `references/`. Odd characters become `_`."""
    safe = re.sub(r"^\.|[^\w@. +-]", "_", healthcheck)
    return f"learned/{safe.encode()[:200].decode(errors='ignore')}.md"
