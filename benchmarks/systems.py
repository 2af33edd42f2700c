"""Score the backtest's pages on real systems with labelled incidents.

    python -m benchmarks.systems [SET ...]             with the defaults
    python -m benchmarks.systems --operator [SET ...]  with and without a simulated operator

The sets are asd, jump2, smd and msft. Name `whole` for the first two as one large system each.
The data is read in place.
"""

import json
import runpy
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks import labelled
from twogate.base.times import DAY, HOUR, MINUTE, parse_time
from twogate.home.targets import resolve
from twogate.investigate.backtest import backtest

FOLDER = labelled.FOLDER.parent / "systems"
SETS = ("asd", "jump2", "smd", "msft")


@cache
def labels():
    path = FOLDER / "labels.json"
    if not path.exists():
        raise SystemExit(f"{path} is missing. Set TWOGATE_DATA to the folder that holds systems/.")
    return json.loads(path.read_text(encoding="utf-8"))


@cache
def scorer():
    return runpy.run_path(str(FOLDER / "score.py"))


def windows(name):
    """The labelled incidents, each with the slack that the scorer allows."""
    slack_s = max(10 * MINUTE, 2 * labels()[name]["step_s"])
    incidents = labels()[name]["incidents"]
    return [(parse_time(start) - slack_s, parse_time(end) + slack_s) for start, end in incidents]


class Operator:
    """A day after an incident began, confirms it if it met a labelled one, or else dismisses it."""

    def __init__(self, name):
        self.windows, self.reviews = windows(name), {}

    def teach(self, learning, at):
        incidents = {}
        for row in learning.incidents:
            incidents.setdefault(row.id, []).append(row)
        for name, rows in incidents.items():
            start, end = min(row.start for row in rows), max(row.end or at for row in rows)
            if name not in self.reviews and at - start >= DAY:
                is_real = any(first <= end and start <= last for first, last in self.windows)
                self.reviews[name] = "confirmed" if is_real else "dismissed"
        rows = [replace(r, review=self.reviews.get(r.id, r.review)) for r in learning.incidents]
        return replace(learning, incidents=rows)


def joined(name, scratch):
    """A file with all the systems of a set side by side."""
    import pandas as pd

    files = sorted((FOLDER / Path(name).name).glob("*.csv.gz"))
    tables = [pd.read_csv(file, index_col="timestamp") for file in files]
    pd.concat(tables, axis=1).to_csv(path := scratch / "whole.csv")
    return path


def replay(name, operator=None):
    """From two days before the scored part, with a check at each sample or every five minutes."""
    label = labels()[name]
    start, end = parse_time(label["scored_from"]) - 2 * DAY, parse_time(label["end"])
    every_s = 5 * MINUTE if label["step_s"] < 5 * MINUTE else None
    with TemporaryDirectory() as scratch:
        path = FOLDER / f"{name}.csv.gz"
        target = resolve(str(path if path.exists() else joined(name, Path(scratch))), None)
        return backtest(target, start, end, every_s, operator=operator).timeline


def calm_hours(name, timeline):
    """Of the scored hours that meet no labelled incident: how many meet an episode, and all."""
    label = labels()[name]
    hours = np.arange(parse_time(label["scored_from"]), parse_time(label["end"]), HOUR)

    def meeting(spans):
        met = np.zeros(len(hours), dtype=bool)
        for start, end in spans:
            met |= (hours <= end) & (start < hours + HOUR)
        return met

    calm = ~meeting(windows(name))
    is_open = meeting((each.start, each.end or np.inf) for each in timeline.episodes)
    return np.array([np.count_nonzero(is_open & calm), np.count_nonzero(calm)])


def halves(name, timeline):
    """The incidents paged and the false pages in each half of the scored part."""
    label = labels()[name]
    middle = (parse_time(label["scored_from"]) + parse_time(label["end"])) / 2
    scored = scorer()["score_system"](label, timeline.alerts)
    late = scorer()["score_system"](label | {"scored_from": middle}, timeline.alerts)
    paged, false = len(late["delays"]), len(late["false"])
    early = len(scored["delays"]) - paged, len(scored["false"]) - false
    return Counter(dict(enumerate((*early, paged, false))))


def print_scores(timelines):
    rows = scorer()["score"](labels(), {name: each.alerts for name, each in timelines.items()})
    calm = {name: calm_hours(name, each) for name, each in timelines.items()}
    print("| Set | Incidents paged | False a system-week | Repeats | F1 | Calm hours open |")
    print("|---|---|---|---|---|---|")
    for group, row in rows.items():
        opened, hours = sum(counts for name, counts in calm.items() if name.startswith(group))
        print(
            f"| {group} | {row['paged']} of {row['incidents']} | {row['false_a_week']:.2f} "
            f"| {row['repeats']} | {row['f1']:.2f} | {opened / hours:.1%} |"
        )
    paged, incidents, false, weeks, repeats = (
        sum(row[key] for row in rows.values())
        for key in ("paged", "incidents", "false", "weeks", "repeats")
    )
    (opened, hours), f1 = sum(calm.values()), mean(row["f1"] for row in rows.values())
    print(
        f"| All (F1: the mean) | {paged} of {incidents} | {false / weeks:.2f} | {repeats} "
        f"| {f1:.3f} | {opened / hours:.1%} |"
    )


def print_halves(alone, reviewed):
    print("\n| Operator | First half: paged | false | Second half: paged | false |")
    print("|---|---|---|---|---|")
    for title, timelines in (("None", alone), ("Reviews a day later", reviewed)):
        counts = sum((halves(name, each) for name, each in timelines.items()), Counter())
        print(f"| {title} | " + " | ".join(str(counts[column]) for column in range(4)) + " |")


@click.command(help=__doc__)
@click.argument("sets", nargs=-1)
@click.option("--operator", is_flag=True)
def main(sets, operator):
    names = [name for name in labels() if name.startswith(sets or SETS)]
    alone = {name: replay(name) for name in names}
    print_scores(alone)
    if operator:
        print_halves(alone, {name: replay(name, Operator(name)) for name in names})


if __name__ == "__main__":
    main()
