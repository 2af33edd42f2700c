"""Shows twogate at work on generated data, with no server: `make demo`.

`python -m examples.demo FOLDER PART` shows one part: system, service or fleet.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from examples.generate import store_healthcheck, write_fleet, write_service, write_store

RUN = Path(__file__).resolve().parent.parent / "scripts" / "run.py"
END = 1773662400  # 2026-03-16T12:00:00Z
MARKER = ".made-by-the-demo"

# What to say, the command, and the exit code that it must give.
SYSTEM = [
    ("Learn a system of five services and a database.", "refresh store --at 2026-03-15T06:00Z", 0),
    ("An ordinary morning.", "check store --at 2026-03-15T09:00Z", 0),
    (
        "A deploy of billing goes wrong.",
        "check store --at 2026-03-15T12:00Z",
        1,
    ),
    (
        "The next day four services suffer, just after a deploy of search. It is one incident.",
        "check store --at 2026-03-16T12:00Z",
        1,
    ),
    (
        "The same can be asked of a bare file, with no baseline.",
        "explain data/store.csv web/latency_ms --since 2026-03-16T11:40Z --calls data/calls.csv"
        " --logs data/logs --at 2026-03-16T12:00Z",
        0,
    ),
]
SERVICE = [
    ("Point it at a file of metrics.", "add web-api data/web-api.csv", 0),
    ("Learn the bands.", "refresh web-api --at 2026-03-16T06:00Z", 0),
    ("An ordinary morning.", "check web-api --at 2026-03-16T09:00Z", 0),
    ("At noon both gates are open.", "check web-api --at 2026-03-16T12:00Z --record", 1),
    (
        "The cause turns out to be a known job. Write that down, with a ceiling.",
        'chronic add "Monday export" --match "web-api / p99_ms" --when "Mon 11:00-12:30"'
        ' --cause "The export scans the orders table." --ceiling "> 900 for 15m"'
        " --at 2026-03-16T12:00Z",
        0,
    ),
    ("The same moment is now quiet, and says why.", "check web-api --at 2026-03-16T12:00Z", 0),
]
FLEET = [
    ("A fleet needs no set-up. Last week:", "check data/fleet --at 2026-03-10T18:00Z", 0),
    ("Today, one cause is one incident.", "check data/fleet --at 2026-03-16T12:00Z", 1),
]
PARTS = {"system": SYSTEM, "service": SERVICE, "fleet": FLEET}


def main(folder, parts=()):
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"There is no part '{min(unknown)}'. Choose from {', '.join(PARTS)}.")
    if (folder / MARKER).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} is not empty, and the demo did not make it. Name another folder.")
    write_service(folder / "data" / "web-api.csv", END)
    write_store(folder / "data", END)
    write_fleet(folder / "data" / "fleet", END)
    (folder / MARKER).touch()
    show(folder, "Make a home.", "init .", 0)
    (folder / "healthchecks" / "store.md").write_text(store_healthcheck(logs=True))
    for part in parts or PARTS:
        for step in PARTS[part]:
            show(folder, *step)
    print(f"\nThe files are in {folder}; start with references/baselines.md.")


def show(folder, words, command, expected):
    print(f"\n=== {words}\n$ twogate {command}\n", flush=True)
    home = [] if command.startswith("init") else ["--home", "."]
    done = subprocess.run([sys.executable, RUN, *shlex.split(command), *home], cwd=folder)
    if done.returncode != expected:
        sys.exit(f"That exited with {done.returncode}, where {expected} was expected.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ".demo"), sys.argv[2:])
