"""Replaying a recording of live software through `init`, `add`, `refresh` and `check`."""

import json
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from support import program, real_data, run, run_json
from support.loopback import free_port
from twogate.base.times import MINUTE, iso, parse_time

# When "over 5% of the proxy's replies in the last minute are 5xx, for 1m" fires.
PLAIN_RULE_S = {"redis": 90, "lock": 90, "deploy": 120, "freeze": 90, "pool": 105, "front": 75}
PLAIN_RULE_S["exporter"] = None
_START_UP_S = 3 * MINUTE


@dataclass
class Replayed:
    """Seconds after the fault's start for the first two, and after its end for the next two."""

    delay_s: float | None = None
    start_s: float | None = None
    end_s: float | None = None
    closed_s: float | None = None
    suspect: str = ""  # the first, at the last check during the fault
    faults: list[str] = field(default_factory=list)  # what twogate got wrong


@contextmanager
def serving(name, past_hours=0):
    """The URL of a real Prometheus that holds the recording."""
    program("prometheus")
    port, folder = free_port(), real_data("live")
    arguments = [folder / "serve.py", folder / "recordings" / name, port, "--past", past_hours]
    server, url = (
        subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL),
        f"http://127.0.0.1:{port}",
    )
    try:
        while server.poll() is None:
            with suppress(OSError):
                urllib.request.urlopen(f"{url}/-/ready", timeout=5).close()
                break
            time.sleep(0.2)
        yield url
    finally:
        server.terminate()
        server.wait()


def truth_of(name):
    truth = json.loads(real_data(f"live/recordings/{name}/truth.json").read_text())
    return truth | {key: parse_time(truth[key]) for key in ("begins", "start", "end", "ends")}


def set_up(url, home, at):
    run("init", "--no-skill", home, code=0)
    run("add", "shop", url, "--home", home, "--at", iso(at), code=0)
    run("refresh", "--home", home, "--at", iso(at))


def replay(name, url, home, every_s=30, first_every_s=5):
    truth, seen = truth_of(name), Replayed()
    start, end = truth["start"], truth["end"]
    set_up(url, home, at := start - 5 * MINUTE)
    wrong = {}
    while at <= truth["ends"]:
        checked = run_json("check", "--home", home, "--at", iso(at))
        (report,) = checked["reports"]
        # With a past, the stack's own start-up lies in mid-history.
        found = [f for f in report["findings"] if not _is_start_up(f, truth)]
        incidents = [i for i in checked["incidents"] if not _is_start_up(i, truth)]
        for fault in _faults(truth, at, report, found, incidents):
            wrong.setdefault(fault, at - start)
        if found and at > start and seen.delay_s is None:
            seen.delay_s = at - start
        if incidents and start < at <= end:
            seen.suspect = incidents[0]["suspects"][0]["component"]
        if incidents and at > end:
            seen.start_s = min(parse_time(each["start"]) for each in incidents) - start
            if any(each["end"] is None for each in found):
                seen.closed_s = seen.end_s = None
            else:
                seen.closed_s = seen.closed_s or at - end
                seen.end_s = max(parse_time(each["end"]) for each in incidents) - end
        is_waiting = truth["felt"] and start <= at < start + 2 * MINUTE and seen.delay_s is None
        at = at + first_every_s if is_waiting else start + ((at - start) // every_s + 1) * every_s
    seen.faults = [f"{fault} at {after_s:+.0f} s" for fault, after_s in wrong.items()]
    return seen


def _is_start_up(found, truth):
    return found["end"] and parse_time(found["start"]) < truth["begins"] + _START_UP_S


def _faults(truth, at, report, found, incidents):
    start, end = truth["start"], truth["end"]
    is_open = any(each["end"] is None for each in found)
    if at <= start and (found or report["unknown"]):
        yield "not healthy before the fault"
    if start + 2 * MINUTE <= at <= end:
        unknown = {each["component"] for each in report["unknown"]}
        if truth["felt"] and not is_open:
            yield "no open finding"
        if not truth["felt"] and "postgres" not in unknown:
            yield "postgres is not unknown"
    if found and not truth["felt"]:
        yield "a finding that nobody felt"
    if is_open and at >= end + 5 * MINUTE:
        yield "still open"
    for each in incidents:
        suspect = each["suspects"][0]["component"]
        if each["confidence"] == "likely" and suspect not in truth["culprits"]:
            yield f"likely {suspect}"
