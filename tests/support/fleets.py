"""Small fleets for tests and benchmarks: in memory, as run logs, and as aeon repositories."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np

from support import git
from twogate.base.times import DAY, HOUR, MINUTE, iso, parse_time
from twogate.home.run_log import run_row
from twogate.judge.fleet.verdict import judge_fleet
from twogate.model.rules import Rules
from twogate.model.runs import Fleet, Run, Schedule

NOON = parse_time("2026-03-16T12:00:00Z")  # a Monday
DAILY = "0 6 * * *"
TODAY = NOON - 6 * HOUR + 5 * MINUTE  # when a run of DAILY finished on that day
STATUSES = {"S": "success", "F": "failed", "P": "partial", "C": "cancelled"}


def runs(pattern, skill="digest", last=TODAY, gap=DAY, error=""):
    """A run for each letter, `gap` apart and ending at `last`. A dot is a run that never came."""
    return [
        Run(skill, last - back * gap, STATUSES[letter], error if letter == "F" else "")
        for back, letter in reversed(list(enumerate(reversed(pattern))))
        if letter != "."
    ]


def scored(scores, skill="digest", last=TODAY, **columns):
    """Daily successes with these scores. Each of `columns` has a value for each run."""
    return [
        Run(
            skill,
            last - (len(scores) - 1 - index) * DAY,
            "success",
            score=score,
            **{name: values[index] for name, values in columns.items()},
        )
        for index, score in enumerate(scores)
    ]


def fleet(*histories, schedule=DAILY, **more):
    """Every skill that has runs is on `schedule`, unless `schedules` is given."""
    everything = sorted((run for history in histories for run in history), key=lambda run: run.ts)
    skills = dict.fromkeys(run.skill for run in everything)
    more.setdefault("schedules", tuple(Schedule(skill, None, schedule) for skill in skills))
    return Fleet(tuple(everything), **more)


def judge(watched, at=NOON, **rules):
    return judge_fleet("fleet", watched, Rules(**rules), at, 2 * HOUR)


def simulated_scores(seed, sliding, days=58):
    """Daily scores with noise 0.6, rounded: 4.2 for 30 runs, then perhaps down to 3.1 over 14."""
    level = np.interp(np.arange(days), (29, 43), (4.2, 3.1 if sliding else 4.2))
    noisy = np.random.default_rng([seed, sliding]).normal(level, 0.6)
    return noisy.round().clip(1, 5).tolist()


def write_rows(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def config_text(*skills, schedule=DAILY):
    entries = (
        f'  {name}: {{ enabled: true, schedule: "{schedule}" }} # a note\n' for name in skills
    )
    return "skills:\n" + "".join(entries)


def with_outcome(state, run):
    """Update a state as aeon's workflow does at the end of a run."""
    entry, failed = state.setdefault(run.skill, {}), run.status == "failed"
    entry["last_status"] = run.status
    entry["last_failed" if failed else "last_success"] = iso(run.ts)
    for key, step in (("runs", 1), ("successes", not failed), ("failures", failed)):
        entry[f"total_{key}"] = entry.get(f"total_{key}", 0) + step
    entry["consecutive_failures"] = entry.get("consecutive_failures", 0) + 1 if failed else 0
    entry["success_rate"] = round(entry["total_successes"] / entry["total_runs"], 2)
    if run.error:
        entry["last_error"] = run.error
    return state


def state_after(*histories):
    state = {}
    for run in fleet(*histories).runs:
        with_outcome(state, run)
    return state


def state_commits(history, state=None, indent=2):
    """A commit of the state file for each run, as `(time, {path: text})`."""
    state = {} if state is None else state
    for run in sorted(history, key=lambda run: run.ts):
        text = json.dumps(with_outcome(state, run), indent=indent) + "\n"
        yield run.ts, {"memory/cron-state.json": text}


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        (root / name).write_text(text)
    return root


def repository(root, commits):
    """A real repository with these `(time, {path: text})` commits, checked out at the last."""
    root.mkdir(parents=True, exist_ok=True)
    git(root, "init", "--initial-branch=main")
    command = ["git", "-C", root, "fast-import", "--quiet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as importer:
        for time, files in commits:
            header = f"commit refs/heads/main\ncommitter test <test@example.com> {time:.0f} +0000\n"
            importer.stdin.write(f"{header}data 6\nupdate\n".encode())
            for name, text in files.items():
                content = text.encode()
                change = f"M 644 inline {name}\ndata {len(content)}\n".encode()
                importer.stdin.write(change + content + b"\n")
    git(root, "checkout", "--force", "main")
    return root


def detailed(last=TODAY, gap=DAY, pattern=None, skill="digest", **columns):
    """Runs with these fields. A list has a value for each run; anything else holds for all."""
    count = (
        len(pattern) if pattern else max(len(v) for v in columns.values() if isinstance(v, list))
    )
    return [
        replace(run, **{name: v[n] if isinstance(v, list) else v for name, v in columns.items()})
        for n, run in enumerate(runs(pattern or "S" * count, skill, last, gap))
    ]


def write_log(path, history):
    return write_rows(path, map(run_row, history))
