"""Timelines through the command line: data in, and out what a person on call is told.

Times are in hours from NOW. A metric is usually near 100, under a pinned band of 50 to 150, so
that how far it goes decides how grave it is, whatever the detector would learn.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

from support import REPOSITORY, run, run_json
from support.fleets import config_text, fleet, repository, state_commits, write_files, write_log
from support.ledger import INDEX
from support.services import NOW, edit_row, write_csv, write_healthcheck
from twogate.base.times import DAY, HOUR, iso
from twogate.home.issues import read_issues
from twogate.model.runs import Run

MINOR, HIGH, SERIOUS, MISSING = 165, 220, 900, np.nan


def at(hour):
    return iso(NOW + hour * HOUR)


def every(minutes, start, stop):
    return [round(hour, 4) for hour in np.arange(start, stop, minutes / 60)]


def declared(name, **keys):
    """A `[[metric]]` table."""
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in {"name": name, **keys}.items()]
    return "[[metric]]\n" + "".join(lines)


def history(skill, pattern, first=1, gap=1, error="HTTP 500 from api.example.com"):
    """Ten daily successes, and from hour `first` a run for each letter: S or F."""
    before = [Run(skill, NOW - days * DAY, "success") for days in range(9, -1, -1)]
    return before + [
        Run(skill, NOW + (first + n * gap) * HOUR, *(("failed", error) if bad else ("success",)))
        for n, bad in enumerate(letter == "F" for letter in pattern)
    ]


class OnCall:
    """A home whose news goes to a loopback webhook."""

    def __init__(self, home, chat):
        self.home, self.chat, self.memory = home, chat, home / "memory"
        self.targets, self.sent, self.last = (), [], None

    def service(self, name="api", toml="", step=300, hours=60, **spells):
        """Each keyword is a metric, with its spells as `(start, end, value)`."""
        times = np.arange(NOW - 2 * DAY, NOW + hours * HOUR + 1, step)
        columns = {}
        for seed, (metric, own) in enumerate(spells.items()):
            levels = np.full(len(times), 100.0)
            for start, end, value in own:
                levels[(times >= NOW + start * HOUR) & (times < NOW + end * HOUR)] = value
            columns[metric] = levels * np.random.default_rng(seed).normal(1, 0.003, len(times))
        write_csv(self.home / f"{name}.csv", times, **columns)
        write_healthcheck(self.home, name, toml or "".join(map(declared, spells)))
        run("refresh", name, "--at", at(-6), code=0)
        for metric in spells:
            edit_row(self.home, f"| {name} | {metric} |", c3="50", c4="100", c5="150")

    def setting(self, name, value):
        """Write a row of Settings, as a person would."""
        path = self.home / "references" / "baselines.md"
        kept = [line for line in path.read_text().split("\n") if not line.startswith(f"| {name} |")]
        if "## Settings" not in kept:
            kept += ["## Settings", "", "| Setting | Value | Meaning |", "|---|---|---|", ""]
        start = kept.index("## Settings")
        rule = next(n for n in range(start, len(kept)) if kept[n].startswith("|---"))
        kept.insert(rule + 1, f"| {name} | {value} |" + " |" * (kept[rule].count("|") - 3))
        path.write_text("\n".join(kept))

    def fleet(self, *histories, aeon=False, schedule="workflow_dispatch"):
        """A run log, or an aeon repository with an issue index."""
        root, runs = self.home / "fleet", fleet(*histories).runs
        self.targets = (root,)
        if not aeon:
            write_log(root / "runs.jsonl", runs)
            return
        config = config_text(*dict.fromkeys(each.skill for each in runs), schedule=schedule)
        repository(root, [(NOW - 10 * DAY, {"aeon.yml": config}), *state_commits(runs)])
        self.memory = root / "memory"
        write_files(self.memory, {"issues/INDEX.md": INDEX})

    def check(self, hour, *more, flags=("--record", "--notify")):
        """The messages that one check sent, as the webhook got them."""
        self.chat.requests.clear()
        self.last = run("check", *self.targets, *flags, "--at", at(hour), *more)
        sent = [request.json for request in self.chat.requests if request.method == "POST"]
        self.sent += sent
        return sent

    def news(self, hours, *more):
        """What kind of news came, by the hour at which it did."""
        said = {}
        for hour in hours:
            changes = [message["changes"] for message in self.check(hour, *more)]
            if kinds := [kind for each in changes for kind, what in each.items() if what]:
                said[hour] = " ".join(kinds)
        return said

    @property
    def texts(self):
        return [message["text"] for message in self.sent]

    @property
    def rows(self):
        return run_json("incident", "list")["incidents"]

    @property
    def issues(self):
        return read_issues(self.memory / "issues")


def until(holds, what):
    """Waits for something that is sure to come, however busy the machine is."""
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.05)


class Watching:
    """`check --every`, running as a process of its own."""

    def __init__(self, folder):
        self.out, self.err = folder / "stdout", folder / "stderr"

    @property
    def checks(self):
        lines = self.out.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def more_checks(self, count=2):
        wanted = len(self.checks) + count
        until(lambda: len(self.checks) >= wanted, "another check")


@contextmanager
def watching(folder, *arguments, stop=signal.SIGTERM, **options):
    command = [sys.executable, "-m", "twogate", "check", "--every", "1s", "--record", "--notify"]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "scripts")}
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        process = subprocess.Popen(
            [*command, *arguments], env=environment, stdout=out, stderr=err, **options
        )
    try:
        yield Watching(folder)
    finally:
        process.send_signal(stop)
        assert process.wait(120) == 0
    assert "Traceback" not in (folder / "stderr").read_text()
