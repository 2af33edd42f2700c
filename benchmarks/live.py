"""Faults recorded from live software, replayed in a real Prometheus: how soon each is found.

Run from the repository's root: python -m benchmarks.live [RECORDING]... [--past HOURS]...

For each recording: `init`, `add` and `refresh` five minutes before the fault, with no edit. Then
a check every 5 seconds until the first finding, and every 30 seconds outside that time.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import live

ROW = "{:10}{:>5}{:>8}{:>12}{:>8}{:>8}{:>9}  {:15}{}"


@click.command()
@click.argument("names", nargs=-1)
@click.option("--past", type=int, multiple=True, default=(0, 27), help="Hours of history to add.")
def main(names, past):
    print(
        ROW.format(
            "recording",
            "past",
            "found",
            "plain rule",
            "start",
            "end",
            "closed",
            "first suspect",
            "faults",
        )
    )
    missed = False
    for hours in past:
        delays = []
        for name in names or live.PLAIN_RULE_S:
            with tempfile.TemporaryDirectory() as folder, live.serving(name, hours) as url:
                seen = live.replay(name, url, Path(folder))
            plain = live.PLAIN_RULE_S[name]
            times = map(seconds, (seen.delay_s, plain, seen.start_s, seen.end_s, seen.closed_s))
            print(
                ROW.format(name, f"{hours} h", *times, seen.suspect, "; ".join(seen.faults)),
                flush=True,
            )
            delays += [(seen.delay_s or float("inf"), plain)] if plain else []
            missed |= bool(seen.faults)
        if delays:
            own, plain = map(statistics.median, zip(*delays, strict=True))
            print(
                f"Median with {hours} h of past: {own:g} s, against {plain:g} s for the plain rule"
            )
    print("start, end: the incident's, after the fault's. closed: the first check with none open.")
    sys.exit(missed)


def seconds(number):
    return "-" if number is None else f"{number:.0f} s"


if __name__ == "__main__":
    main()
