"""A release watch, for a person and as JSON: the check's report, and the comparison."""

from typing import Any

from twogate.analysis.release import Comparison, Release
from twogate.outputs.json_report import numbers_json, reports_json
from twogate.outputs.markdown import join_blocks, render
from twogate.outputs.tables import table
from twogate.text import number
from twogate.times import age, iso

_ROWS_SHOWN = 20


def as_markdown(release: Release, target: str) -> str:
    ordered = sorted(release.comparisons, key=lambda c: (-c.outside, -abs(c.change or 0)))
    head = "Signal", "Median before", "Median after", "Change", "Outside its band"
    more = len(ordered) - _ROWS_SHOWN
    heading = [f"## Release at {iso(release.since)}", "", progress_line(release)]
    blocks = [
        heading,
        table(head, map(_row, ordered[:_ROWS_SHOWN])),
        [f"And {more} that moved less."] if more > 0 else [],
    ]
    return f"{render(release.report, target)}\n{join_blocks(blocks)}"


def progress_line(release: Release) -> str:
    watched = age(release.report.at - release.since)
    if release.complete:
        return f"Watched for the whole {watched}."
    return f"Watched for {watched} so far, of {age(release.until - release.since)}."


def as_json(release: Release) -> dict[str, Any]:
    document = reports_json([release.report])
    document["reports"][0]["release"] = {
        "since": iso(release.since),
        "until": iso(release.until),
        "complete": release.complete,
        "comparisons": [
            {"subject": c.subject, "samples": c.samples, "outside": c.outside}
            | numbers_json({"before": c.before, "after": c.after, "change": c.change})
            for c in release.comparisons
        ],
    }
    return document


def _row(c: Comparison) -> tuple[str, ...]:
    before, after = ("none" if value is None else number(value) for value in (c.before, c.after))
    change = "" if c.change is None else f"{c.change:+.0%}"
    return c.subject, before, after, change, f"{c.outside} of {c.samples}"
