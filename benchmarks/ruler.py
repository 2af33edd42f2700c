"""Exported rules on VictoriaMetrics with vmalert.

python -m benchmarks.ruler agree   the shop: the ruler's alerts beside those of `backtest`
python -m benchmarks.ruler scale   10,000 series: learning, export and one evaluation
"""

import json
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import click
import numpy as np
import requests
import yaml

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from benchmarks.speed import END, TIMES, measured, samples
from support import program, run, run_json, servers, systems
from support.backends import write_healthcheck
from twogate.base.times import DAY, HOUR, MINUTE, iso, parse_time
from twogate.home.targets import resolve
from twogate.model.components import component_of

TOGETHER_S = 30 * MINUTE  # alerts this close are one episode, and may lie this far from the other's
QUERIES = 10


def post(url, **content):
    reply = requests.post(url, timeout=600, **content)
    if not reply.ok:
        raise SystemExit(reply.text)
    return reply


def flush(url):
    post(f"{url}/internal/force_flush")
    time.sleep(2)  # new series take a moment to be found


def replayed_alerts(url, home, start, end):
    """Each day: refresh, export and push, as a cron line would, then let vmalert replay the day."""
    rules = home / "rules.yml"
    for day in np.arange(start, end, DAY):
        when = ("--home", home, "--at", iso(day))
        run("refresh", *when)
        run("export", "prometheus", "-o", rules, "--push", f"{url}/api/v1/write", *when, code=0)
        flush(url)
        flags = [f"-rule={rules}", f"-datasource.url={url}", f"-remoteWrite.url={url}"]
        flags += [f"-replay.timeFrom={iso(day)}", f"-replay.timeTo={iso(day + DAY - 1)}"]
        flags += ["-replay.rulesDelay=0s", "-replay.disableProgressBar"]
        subprocess.run([program("vmalert"), *flags], check=True, capture_output=True)
    flush(url)
    wanted = {"match[]": 'ALERTS{alertstate="firing", twogate_impact!="false"}'}
    for line in post(f"{url}/api/v1/export", data=wanted).iter_lines():
        alert = json.loads(line)
        yield from ((ms / 1000, alert["metric"]) for ms in alert["timestamps"])


def episodes_of(alerts):
    episodes = []
    for at, labels in sorted(alerts, key=lambda alert: alert[0]):
        if not episodes or at - episodes[-1][1] > TOGETHER_S:
            episodes.append([at, at, set()])
        episodes[-1][1] = at
        episodes[-1][2].add(labels.get("twogate_component", ""))
    return episodes


def backtest_episodes(home, start, end):
    healthcheck = resolve("system", home).healthcheck
    (found,) = run_json("backtest", "--home", home, "--from", iso(start), "--at", iso(end))[
        "reports"
    ]
    for each in found["episodes"]:
        components = {
            component_of(s, healthcheck.metric_for(s).component) for s in each["subjects"]
        }
        yield parse_time(each["start"]), parse_time(each["end"] or iso(end)), components


def agreeing(title, episodes, others):
    """An episode agrees if one of the others is at the same time and has a component of it."""
    print(f"\n{title}")
    count = 0
    for start, end, components in episodes:
        near = (o for o in others if o[0] - TOGETHER_S <= end and start <= o[1] + TOGETHER_S)
        count += (agrees := any(components & other[2] for other in near))
        names = ", ".join(sorted(components))
        print(f"  {iso(start)} to {iso(end)}  {'both' if agrees else 'ALONE'}  {names}")
    print(f"  {count} of {len(episodes)} agree")


@click.group(help=__doc__, invoke_without_command=True)
@click.pass_context
def main(context):
    if not context.invoked_subcommand:
        context.invoke(agree)
        context.invoke(scale)


@main.command()
@click.option("--system", type=click.Choice(["shop", "rides"]), default="shop")
def agree(system):
    with (
        tempfile.TemporaryDirectory() as temporary,
        servers.victoria_metrics("-search.disableCache") as server,
    ):
        folder, url = Path(temporary), server.url
        world = systems.published(getattr(systems, system)(), "clients")
        world().write(folder)
        with (folder / "history.om").open("rb") as history:
            while lines := b"".join(islice(history, 500_000)):
                post(f"{url}/api/v1/import/prometheus", data=lines)
        flush(url)
        truth, home = json.loads((folder / "truth.json").read_text()), folder / "home"
        systems.learn(home, url, truth)
        start, end = parse_time(truth["learned_at"]), parse_time(world.end)
        theirs = list(backtest_episodes(home, start, end))
        alerts = list(replayed_alerts(url, home, start, end))
    ours = episodes_of(each for each in alerts if each[1]["alertname"] == "TwogateFinding")
    agreeing("Episodes in the backtest", theirs, ours)
    agreeing("Episodes on the ruler", ours, theirs)
    print("\nOther alerts")
    for first, last, names in episodes_of(
        a for a in alerts if a[1]["alertname"] != "TwogateFinding"
    ):
        print(f"  {iso(first)} to {iso(last)}  {', '.join(sorted(names))}")


def load(url, count):
    chance, stamps = np.random.default_rng(1), (np.append(TIMES, END) * 1000).astype(int).tolist()
    for first in range(0, count, 100):
        lines = []
        for index in range(first, min(first + 100, count)):
            values = samples(np.append(TIMES, END), np.array([index]), chance)[:, 0].round(2)
            labels = {"__name__": f"latency_{index % QUERIES}", "job": f"job-{index // QUERIES}"}
            series = {"metric": labels, "values": values.tolist(), "timestamps": stamps}
            lines.append(json.dumps(series))
        post(f"{url}/api/v1/import", data="\n".join(lines))
    flush(url)


def watch_latencies(home, url):
    metrics = ({"name": f"latency_{n}", "kind": "latency"} for n in range(QUERIES))
    write_healthcheck(home, {"type": "prometheus", "url": url}, *metrics)


def learning_in(release, url):
    with tempfile.TemporaryDirectory() as home:
        measured("-m", "twogate", "init", "--no-skill", home, release=release)
        watch_latencies(Path(home), url)
        return measured(
            "-m", "twogate", "refresh", "--home", home, "--at", iso(END), release=release
        )


@main.command()
@click.option("--series", default=10_000)
@click.option("--release", type=Path, help="A checkout of an earlier release, to time beside.")
def scale(series, release):
    with (
        tempfile.TemporaryDirectory() as temporary,
        servers.victoria_metrics("-search.disableCache") as server,
    ):
        home, url = Path(temporary), server.url
        load(url, series)
        run("init", home, "--no-skill", code=0)
        watch_latencies(home, url)
        when, rules = ("--home", home, "--at", iso(END)), home / "rules.yml"
        if release:
            seconds, cpu_s, peak_mb = learning_in(release, url)
            print(f"Learning, earlier: {seconds:.1f} s ({cpu_s:.1f} s of CPU), {peak_mb:.0f} MB")
        export = ("export", "prometheus", "-o", rules, "--push", f"{url}/api/v1/write")
        for job, arguments in (("Learning", ["refresh"]), ("Export and push", export)):
            seconds, cpu_s, peak_mb = measured("-m", "twogate", *arguments, *when)
            print(f"{job}: {seconds:.1f} s ({cpu_s:.1f} s of CPU), {peak_mb:.0f} MB", flush=True)
        flush(url)
        groups = yaml.safe_load(rules.read_text())["groups"]
        queries = [rule["expr"] for group in groups for rule in group["rules"]]

        def evaluate(query, at=END + MINUTE):
            return post(f"{url}/api/v1/query", data={"query": query, "time": at}).json()["data"][
                "result"
            ]

        for title in ("The first evaluation", "A later one"):
            start = time.perf_counter()
            pending = sum(len(evaluate(query)) for query in queries)
            print(f"{title}: {time.perf_counter() - start:.1f} s, {pending} alerts pending")
        (pushed,) = evaluate(f"count(last_over_time(twogate:high[{HOUR}s]))")
        print(f"{len(queries)} rules in {len(groups)} groups; {pushed['value'][1]} series of bands")
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        print(f"VictoriaMetrics' peak: {int(status.partition('VmHWM:')[2].split()[0]) // 1000} MB")


if __name__ == "__main__":
    main()
