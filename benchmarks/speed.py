"""Speed beside DuckDB, pandas and Prophet, as ratios in one run.

python -m benchmarks.speed [--release FOLDER] [--skip-tenfold] [--only-refresh]

Ratios are of the processor time of whole processes. FOLDER is a checkout of an earlier release,
which is then timed too. The tenfold case writes a 1.7 GB file in the temporary folder.
Linux and macOS only.
"""

import logging
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import click
import numpy as np

from twogate.base.times import DAY, MINUTE, iso, parse_time
from twogate.detect.deviation import deviations
from twogate.detect.learn import learn
from twogate.detect.scan import LOOKBACK_S, scan
from twogate.model.series import Metric, Series

METRICS = 1000
REPEATS = 3
END = parse_time("2026-03-16T00:00:00Z")
TIMES = np.arange(END - 14 * DAY, END, 5 * MINUTE)
ENDINGS = ["_p99_ms", "_requests", "_errors", "_cpu"]  # kinds, for the "named" file
# Each side keeps its bytecode, as when installed, and pays for no idle BLAS threads.
FAIR = {"PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
HEALTHCHECK = '# load\n\n```toml\n[source]\ntype = "file"\npath = "metrics.csv"\n```\n'
PANDAS = """
import sys, pandas as pd
frame = pd.read_csv(sys.argv[1])
hour = pd.to_datetime(frame.pop("timestamp"), format="ISO8601").dt.hour
frame.groupby(hour).quantile([0.05, 0.5, 0.95])
"""
DUCKDB = """
import sys, duckdb
duckdb.execute(
    "SELECT metric, hour(timestamp), quantile_cont(value, [0.05, 0.5, 0.95]) "
    "FROM read_csv(?, types = {'timestamp': 'TIMESTAMP'}) GROUP BY ALL",
    [sys.argv[1]],
).fetchall()
"""


def samples(times, metrics, chance):
    """A daily wave with noise, so that every metric needs its hourly rows: (times, metrics)."""
    wave = 1 + 0.4 * np.sin(2 * np.pi * (times[:, None] / DAY + metrics / 7))
    return (50 + metrics % 900) * wave * chance.normal(1, 0.05, wave.shape)


def write_metrics(path, layout, count):
    chance, metrics = np.random.default_rng(1), np.arange(count)
    endings = ENDINGS if layout == "named" else [""]
    names = [f"metric_{index:05}{endings[index % len(endings)]}" for index in metrics]
    stamps = [iso(time) for time in TIMES]
    with path.open("w") as file:
        file.write(f"timestamp,{','.join(names) if layout == 'wide' else 'metric,value'}\n")
        if layout in ("grouped", "named"):
            rows = "".join(f"{stamp},@,%.3f\n" for stamp in stamps)
            for index, name in enumerate(names):
                values = samples(TIMES, metrics[index : index + 1], chance)[:, 0]
                text = rows.replace("@", name) % tuple(values.tolist())
                if layout == "named" and index % 10 == 0:  # a gap of its own, of an hour
                    lines, start = text.splitlines(keepends=True), chance.integers(len(TIMES) - 50)
                    text = "".join(lines[:start] + lines[start + 12 :])
                file.write(text)
            return
        rows = "@" + ",%.3f" * count + "\n"
        if layout == "interleaved":
            rows = "".join(f"@,{name},%.3f\n" for name in names)
        for index, stamp in enumerate(stamps):
            values = samples(TIMES[index : index + 1], metrics, chance)[0]
            file.write(rows.replace("@", stamp) % tuple(values.tolist()))


def measured(*arguments, release=None):
    """Run Python: its seconds, its CPU seconds, and the peak MB of its largest process."""
    environment = {**os.environ, **FAIR}
    environment |= {"PYTHONPATH": str(release / "scripts")} if release else {}
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def refresh(home, count, first=True, release=None):
    """A later refresh follows one of the day before."""
    shutil.rmtree(home / "references", ignore_errors=True)
    (home / "references").mkdir()
    for at in (END,) if first else (END - DAY, END):
        cost = measured(
            "-m", "twogate", "refresh", "--home", home, "--at", iso(at), release=release
        )
    with (home / "references" / "learned" / "load.md").open() as file:
        written = sum(line.startswith("### load / metric_") for line in file)
    if written != count:
        raise SystemExit(f"the refresh wrote {written} baselines, not {count}")
    return cost


def least_cpu(job):
    """Child processes count: Prophet fits in one."""

    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once():
        start = clock()
        job()
        return clock() - start

    return min(once() for _ in range(REPEATS))


def least(costs):
    return min(costs, key=lambda cost: cost[1])


def row(job, ours, peer, theirs, before=None):
    def shown(cost):
        return "{1:.2f} s of CPU ({0:.2f} s by the clock), {2:.0f} MB".format(*cost)

    ratios = f"{ours[1] / theirs[1]:.2f} | " + (f"{before[1] / theirs[1]:.2f}" if before else "")
    print(f"| {job} | {shown(ours)} | {peer}: {shown(theirs)} | {ratios} |", flush=True)


def against_a_library(home, layout, release):
    """The jobs take turns, so that a busy spell on the machine falls on all of them."""
    write_metrics(home / "metrics.csv", layout, METRICS)
    peer, script = ("pandas", PANDAS) if layout == "wide" else ("DuckDB", DUCKDB)
    theirs, ours = [], defaultdict(list)
    for _ in range(REPEATS):
        theirs.append(measured("-c", script, home / "metrics.csv"))
        for first, version in product((True, False), {None, release}):
            ours[first, version].append(refresh(home, METRICS, first, version))
    for first, job in ((True, "First"), (False, "Later")):
        before = release and least(ours[first, release])
        row(f"{job} refresh, {layout}", least(ours[first, None]), peer, least(theirs), before)
    return least(ours[True, None])


def bundle_against_installed(folder):
    measured("-m", "twogate", "init", folder / "twogate")
    path = folder / "small.csv"
    write_metrics(path, "wide", 3)
    check = (path, "--at", iso(END))
    script = folder / "twogate" / "scripts" / "check_health.py"
    runs = [
        (measured(script, *check), measured("-m", "twogate", "check", *check)) for _ in range(9)
    ]
    ours, theirs = map(least, zip(*runs, strict=True))
    row("A small check from a bundle", ours, "installed", theirs)


def against_prophet():
    logging.disable(logging.ERROR)  # Prophet narrates each fit
    import pandas as pd
    from prophet import Prophet

    times = np.arange(END - 14 * DAY, END + DAY, 5 * MINUTE)
    values = samples(times, np.array([150]), np.random.default_rng(1))[:, 0]
    series = Series("load", Metric("load"), times, values)
    frame = pd.DataFrame({"ds": pd.to_datetime(times, unit="s"), "y": values})
    past, day = frame[times <= END], frame[times > END]

    def ours():
        baseline = learn(series.between(0, END))
        scanned = scan(series.between(END - LOOKBACK_S, END + DAY), baseline)
        return deviations(scanned, END + DAY, DAY)

    def theirs():
        forecast = Prophet().fit(past).predict(day[["ds"]])
        seen = day["y"].to_numpy()
        return (seen < forecast["yhat_lower"]) | (seen > forecast["yhat_upper"])

    ours_s, theirs_s = least_cpu(ours), least_cpu(theirs)
    costs = f"{ours_s * 1e3:.1f} ms of CPU | Prophet: {theirs_s * 1e3:.0f} ms"
    print(f"| Refit one series and judge a day | {costs} | {ours_s / theirs_s:.4f} | |")


@click.command(help=__doc__)
@click.option("--skip-tenfold", is_flag=True, help="Leave out the case of 10,000 metrics.")
@click.option("--only-refresh", is_flag=True, help="Stop after the comparisons of a refresh.")
@click.option("--release", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(skip_tenfold, only_refresh, release):
    print("| Job | twogate | Beside | Ratio | The earlier release's |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "healthchecks").mkdir()
        (home / "healthchecks" / "load.md").write_text(HEALTHCHECK)
        layouts = "grouped", "interleaved", "named", "wide"
        results = {each: against_a_library(home, each, release) for each in layouts}
        if only_refresh:
            return
        bundle_against_installed(home)
        if not skip_tenfold:
            write_metrics(home / "metrics.csv", "grouped", 10 * METRICS)
            row("Ten times the metrics", refresh(home, 10 * METRICS), "itself", results["grouped"])
    against_prophet()  # last, because a child's peak memory starts at its parent's


if __name__ == "__main__":
    main()
