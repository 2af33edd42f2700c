"""A check of 100 metrics on a real Prometheus, against sending the same queries and no more.

Run from the repository's root: python -m benchmarks.prometheus
"""

import json
import math
import os
import random
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import run_process, servers
from support.backends import START, points, write_healthcheck
from support.loopback import Response, serve
from twogate.base.times import DAY, iso

METRICS = 100
DAYS = 3
ROUNDS = 7
AT = START + DAYS * DAY


def history():
    noise = random.Random(1)
    wave = [100 + 20 * math.sin(2 * math.pi * minute / 1440) for minute in range(DAYS * 1440)]
    return {
        f"metric_{n}": points([round(usual + noise.gauss(0, 3), 2) for usual in wave], 60)
        for n in range(METRICS)
    }


def new_home(folder, url, names):
    for part in ("references", "healthchecks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    write_healthcheck(folder, {"type": "prometheus", "url": url}, *({"name": n} for n in names))
    return folder


def twogate(command, home):
    done = run_process(command, "web", "--home", home, "--at", iso(AT))
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def send(url, request):
    with urllib.request.urlopen(url + request.path, request.body) as reply:
        return reply.read()


def queries_of_a_check(folder, url, names):
    """Recorded by a proxy, so that the bare queries are exactly those of a check."""
    with serve(lambda request: Response(200, send(url, request))) as proxy:
        twogate("check", new_home(folder, proxy.url, names))
    new_home(folder, url, names)
    return proxy.requests


def processor_s(server):
    """Used so far by this process, by its children that have ended, and by the server."""
    own, threads = os.times(), Path(f"/proc/{server.process.pid}/task").glob("*/schedstat")
    return sum(own[:4]) + sum(int(each.read_text().split()[0]) for each in threads) / 1e9


def fastest(jobs, clock):
    """Taken in turn, so that a busy moment slows them all alike."""
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            began = clock()
            job()
            best[name] = min(best[name], clock() - began)
    return best


def main():
    series = history()
    with servers.prometheus(series) as server, tempfile.TemporaryDirectory() as temporary:
        many = new_home(Path(temporary, "many"), server.url, series)
        one = new_home(Path(temporary, "one"), server.url, ["metric_0"])
        twogate("refresh", many)
        twogate("refresh", one)
        requests = queries_of_a_check(many, server.url, series)
        jobs = {
            f"check of {METRICS} metrics": lambda: twogate("check", many),
            "bare queries": lambda: [json.loads(send(server.url, each)) for each in requests],
            "start-up, as a check of one metric": lambda: twogate("check", one),
        }
        clocks = {"elapsed": time.perf_counter, "processor": lambda: processor_s(server)}
        for kind, clock in clocks.items():
            seconds = fastest(jobs, clock)
            for name, taken in seconds.items():
                print(f"{name:40} {taken:6.3f} s {kind}")
            check, bare, start_up = seconds.values()
            print(f"check less start-up: {(check - start_up) / bare:.2f} times the bare queries")


if __name__ == "__main__":
    main()
