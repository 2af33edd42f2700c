"""Fleets: incidents found in backtests, the time of a check, and how that grows with history.

python -m benchmarks.fleets [backtests] [check] [history] [runs] [--release PROGRAM]

With --release, an earlier release's `twogate` is timed in the same run.
"""

import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import DATA, run_process
from support.fleets import NOON, config_text, repository, state_commits, write_rows
from twogate.base.settings import Settings
from twogate.base.times import HOUR, MINUTE, iso, parse_time
from twogate.model.runs import Run
from twogate.model.series import Healthcheck
from twogate.sources.aeon import source as aeon

COMMITS = 20_000
FOREVER = "9999"  # later than any ISO time, as text


def processor_s(job):
    """The processor time of a job and of its processes, which a busy machine changes least."""

    def used():
        whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return sum(sum(resource.getrusage(each)[:2]) for each in whose)

    before = used()
    job()
    return used() - before


def fastest(jobs, repeats):
    """The least time of each job. They take turns, so a busy spell slows all alike."""
    rounds = [[*map(processor_s, jobs)] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def finds(episode, incident):
    """It names one of the incident's skills, and was raised while the incident lasted."""
    during = incident["start"] <= episode["start"] <= (incident["end"] or FOREVER)
    return during and bool(set(episode["subjects"]) & set(incident["skills"]))


def backtests():
    print("| Fleet | Incidents found | Hours to first report | Other episodes | Notifications |")
    print("|---" * 5 + "|")
    found = labelled = sent = 0
    unlabelled = []
    for folder in sorted(DATA.glob("fleets/fleet-*")):
        done = run_process("backtest", folder / "runs.jsonl", "--format", "json", check=True)
        report = json.loads(done.stdout)["reports"][0]
        incidents = json.loads((folder / "incidents.json").read_text())
        delays = [
            (min(starts) - parse_time(incident["start"])) / HOUR
            for incident in incidents
            if (
                starts := [parse_time(e["start"]) for e in report["episodes"] if finds(e, incident)]
            )
        ]
        others = [e for e in report["episodes"] if not any(finds(e, i) for i in incidents)]
        unlabelled += [(folder.name, episode) for episode in others]
        print(
            f"| {folder.name} | {len(delays)} of {len(incidents)} "
            f"| {', '.join(f'{delay:.0f}' for delay in delays)} | {len(others)} "
            f"| {report['notifications']} |"
        )
        found, labelled = found + len(delays), labelled + len(incidents)
        sent += report["notifications"]
    print(f"\n{found} of {labelled} incidents, with {sent} notifications. Other episodes:\n")
    for name, episode in unlabelled:
        print(f"- {name}, {episode['start']}, {episode['subjects'][0]}: {episode['evidence']}")


def timed(release, *arguments):
    """A job for this checkout's `twogate`, and one for the release's if there is one."""
    compiled = {"PYTHONDONTWRITEBYTECODE": ""}  # as an installed copy is, and as numpy is
    options = {"env": os.environ | compiled, "capture_output": True, "cwd": tempfile.gettempdir()}
    programs = [Path(sys.executable).with_name("twogate"), *filter(None, [release])]
    return [partial(subprocess.run, [each, *arguments], **options) for each in programs]


def check(release):
    rows = []
    numpy = partial(subprocess.run, [sys.executable, "-c", "import numpy"], check=True)
    for snapshot in sorted(DATA.glob("fleets/*/snapshots/*")):
        at = (snapshot / "AT").read_text().strip()
        bare, *checks = fastest([numpy, *timed(release, "check", snapshot, "--at", at)], repeats=5)
        rows.append([each / bare for each in checks])
    for name, ratios in zip(("now", "release"), zip(*rows, strict=True), strict=False):
        print(
            f"{name}: checking a snapshot takes {min(ratios):.1f} to {max(ratios):.1f} times "
            f"`import numpy` (median {statistics.median(ratios):.1f}), over {len(rows)} snapshots"
        )


def long_history(count):
    """Every tenth run fails, and `aeon.yml` changes at every hundredth commit."""
    skills = [f"skill-{index}" for index in range(count)]
    start = NOON - COMMITS * 10 * MINUTE
    runs = [
        Run(
            skills[n % count],
            start + n * 10 * MINUTE,
            *("success", "") if n % 10 else ("failed", "x" * 200),
        )
        for n in range(COMMITS)
    ]
    for index, (moment, files) in enumerate(state_commits(runs)):
        if index % 100 == 0:
            files["aeon.yml"] = config_text(*skills, *(f"spare-{n}" for n in range(index // 100)))
        yield moment, files


def history():
    for count in (11, 41):
        with tempfile.TemporaryDirectory() as folder:
            root = repository(Path(folder), long_history(count))
            subprocess.run(["git", "-C", root, "gc", "--quiet"], check=True)
            source = aeon.connect(Healthcheck("fleet", root, Settings()))
            assert len(source.read(NOON).runs) == COMMITS
            log = ["git", "-C", root, "log", "-p", "--", "memory/cron-state.json"]
            ours, git = fastest(
                [
                    lambda source=source: source.read(NOON),
                    lambda log=log: subprocess.run(log, stdout=subprocess.DEVNULL, check=True),
                ],
                repeats=3,
            )
        print(
            f"{COMMITS:,} commits, {count} skills: {ours:.2f} s, {ours / git:.1f} times "
            f"`git log -p` at {git:.2f} s"
        )


def busy_log(folder, count):
    """20 skills that run every 10 minutes, half of them by a schedule. One run in 50 fails."""
    noise = random.Random(0)
    rows = (
        {
            "skill": f"skill-{n % 20}",
            "ts": iso(NOON - (count - n) * 30),
            "status": "failed" if noise.random() < 0.02 else "success",
            "duration_s": noise.randint(20, 40),
            "output_tokens": noise.randint(2000, 3000),
            "cost_usd": round(noise.uniform(0.1, 0.2), 3),
            "tool_calls": 10,
            "tool_errors": int(noise.random() < 0.2),
            "model": "claude-sonnet-5",
        }
        for n in range(count)
    )
    schedules = ({"skill": f"skill-{n}", "schedule": "*/10 * * * *"} for n in range(10))
    write_rows(folder / "schedule.jsonl", schedules)
    return write_rows(folder / "runs.jsonl", rows)


def runs(release):
    print("| Runs | Command | Now | Release |\n" + "|---" * 4 + "|")
    for count, commands in ((100_000, ("check", "analytics", "review")), (1_000_000, ("check",))):
        with tempfile.TemporaryDirectory() as folder:
            log = busy_log(Path(folder), count)
            for command in commands:
                times = fastest(timed(release, command, log, "--at", iso(NOON)), repeats=1)
                print(f"| {count:,} | {command} | {' | '.join(f'{t:.1f} s' for t in times)} |")


PARTS = {"backtests": backtests, "check": check, "history": history, "runs": runs}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--release", type=click.Path(exists=True, resolve_path=True))
def main(parts, release):
    for name in parts or PARTS:
        if name in ("history", "runs") or (DATA / "fleets").exists():
            PARTS[name](*[release] * (name in ("check", "runs")))
        else:
            print(f"Skipped {name}: the real data sets are not beside this checkout.")


if __name__ == "__main__":
    main()
