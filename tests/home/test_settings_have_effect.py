"""Every setting in `references/settings.md` changes what some command does.

A new setting is tried here by itself. If it has no effect, add a case that it should decide.
"""

import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

from support import run
from support.fleets import (
    DAILY,
    NOON,
    TODAY,
    config_text,
    runs,
    scored,
    state_after,
    write_files,
    write_rows,
)
from support.services import NOW, add_row, service, wave, write_healthcheck
from twogate.base.times import DAY, HOUR, WEEK, iso
from twogate.home.baselines import layout
from twogate.model.check_limits import CheckLimits
from twogate.model.skill_limits import SkillLimits

SHIPPED = layout.baselines_template()
COMMANDS, USUAL = {}, {}  # of each case: what it runs, and what that prints under the defaults


def run_log(*histories, schedules=None):
    """Every skill is daily, unless `schedules` says otherwise; None there means no schedule."""
    every = sorted((run for history in histories for run in history), key=lambda run: run.ts)
    write_rows("fleet/runs.jsonl", (asdict(run) | {"ts": iso(run.ts)} for run in every))
    crons = dict.fromkeys((run.skill for run in every), DAILY) | (schedules or {})
    rows = ({"skill": skill, "schedule": cron} for skill, cron in crons.items() if cron)
    write_rows("fleet/schedule.jsonl", rows)
    return [("check", "fleet", NOON)]


def outcomes():
    return run_log(
        runs("SSSSSSSF", "failed-once", error="KeyError: 'a'"),
        runs("SSSSSSFF", "failed-twice", error="ValueError: b"),
        runs("SSSSSSSSFFFSS", "patchy"),
        runs("FFFFFS", "at-rest", last=NOON - 3 * DAY),
        runs("SSSSSSSSFSFSFS", "flapping"),
        runs("SFFFFSSSS", "recovered"),
        runs("SCCCCCC", "cancelled", gap=2 * HOUR),
        runs("SSSSSS....", "stopped"),
        runs("SSSSSS..", "weekly", gap=WEEK),
        runs("S" * 30 + "." * 16, "hourly", last=NOON, gap=HOUR),
        runs("FF", "on-demand", last=NOON - 10 * DAY, error="OSError"),
        schedules={
            "weekly": "0 6 * * 1",
            "hourly": "0 * * * *",
            "on-demand": None,
            "at-rest": None,
            "cancelled": None,
        },
    )


def scores():
    return run_log(
        scored([2.4] * 8, "poor"),
        scored([2.8] * 8, "weak"),
        scored([5] * 6 + [3.5] * 5, "fell"),  # too few scores for drift, which would be named first
        scored([4, 5] * 20 + [4, 3.5] * 12, "drifting"),
        scored([4] * 8, "flagged", flags=[("filler",)] * 8),
        scored([4] * 8 + [None] * 5, "unscored"),
    )


def costs():
    def ending(count, usual, now):
        return [usual] * (30 - count) + [now] * count

    plain = [None] * 30
    return run_log(
        scored(plain, "costly", cost_usd=ending(4, 1, 5)),
        scored(plain, "dearer", cost_usd=ending(5, 1, 1.7)),
        scored(plain, "broken", tool_calls=[20] * 30, tool_errors=ending(4, 1, 8)),
        scored(plain, "refused", error=ending(4, "", "HTTP 401 Unauthorized: invalid API key")),
    )


def outage(down=4, working=1):
    failing = [runs("SSSSSFFF", f"down-{n}", error=f"Error{'ABCD'[n]}: x") for n in range(down)]
    return run_log(*failing, *(runs("SSSS", f"up-{n}") for n in range(working)))


def retries():
    run_log(runs("S" + "F" * 15, gap=HOUR), schedules={"digest": None})
    write_files(
        Path(), {"healthchecks/jobs.md": '```toml\n[source]\ntype = "runs"\npath = "fleet"\n```\n'}
    )
    return [("doctor", NOON)]


def total_outage():
    return outage(2, 0)


def one_cause():
    failing = (runs("SSSSFFF", name, error="HTTP 429 from api.example.com") for name in "ab")
    return run_log(*failing, *(runs("SSSS", name) for name in "cdef"))


def snapshot():
    """aeon's own counters, with no history of runs."""
    state = state_after(runs("F" * 20 + "SS", "once-bad"), runs("SSS", "sent", last=TODAY - DAY))
    state["sent"] |= {"last_status": "dispatched", "last_dispatch": iso(TODAY)}
    files = {"aeon.yml": config_text(*state), "memory/cron-state.json": state}
    write_files(Path("fleet"), files)
    return [("check", "fleet", NOON)]


def api(*spikes, **more):
    """`p99` is four times its usual in each of these spans, given in hours before now."""
    times, values = wave(days=8)
    slow = np.any([(times > NOW - a * HOUR) & (times <= NOW - b * HOUR) for a, b in spikes], axis=0)
    service(Path(), times, p99=values * np.where(slow, 4, 1), refreshed=NOW - 4 * DAY, **more)


def a_spike():
    api((1, 0))
    return [("check", "api", NOW), ("release", "api", "--since", iso(NOW - 2 * HOUR), NOW)]


def a_first_refresh():
    times, values = wave(days=8)
    service(Path(), times, p99=values, refreshed=None)
    return [("refresh", "api", NOW)]


def a_silence():
    api((1, 0))
    return [("check", "api", NOW + HOUR)]


def two_moves():
    times, values = wave(days=8)
    toml = '[[metric]]\nname = "p99"\n[[metric]]\nname = "cpu"\nrole = "context"'
    api((0.5, 0), cpu=values * np.where(abs(times - NOW + 1.7 * HOUR) < 600, 4, 1), toml=toml)
    return [("check", "api", NOW)]


def notifying(*hours):
    write_healthcheck(Path(), "api", '[[notify]]\ntype = "command"\ncommand = ["true"]')
    return [("check", "api", "--record", "--notify", NOW + n * HOUR) for n in hours]


def a_nightly_spike():
    api((49, 48), (25, 24), (1, 0))
    return [*notifying(-48, -44, -24, -20, 0), ("chronic", "list", NOW)]


def a_lasting_fault():
    api((80, 0))
    return notifying(-78, -53, -28)


def a_long_silence():
    api((1, 0))
    return notifying(5, 8, 12)


FLEETS = (outcomes, scores, costs, outage, total_outage, one_cause, snapshot, retries)
SERVICES = (a_spike, a_silence, two_moves, a_first_refresh)
SERVICES += (a_long_silence, a_nightly_spike, a_lasting_fault)
SETTINGS = [
    *((name, value, SERVICES) for name, value, _ in layout.setting_rows(CheckLimits)),
    *((name, value, FLEETS) for name, value, _ in layout.setting_rows(SkillLimits)),
    *((key, value, SERVICES) for key, value in re.findall(r"(?m)^(\w+_days) = (\d+)$", SHIPPED)),
]


def other_values(default):
    if default in ("yes", "no"):
        return ["yes" if default == "no" else "no"]
    number, unit = re.fullmatch(r"([\d.]+)(\w*)", default).groups()
    return [f"{float(number) * factor:g}{unit}" for factor in (20, 0.075)]


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


@pytest.fixture
def output(homes, monkeypatch):
    """What a case's commands print, in a fresh copy of its home with one setting changed."""

    def of(case, name="", value=""):
        laid = homes / case.__name__
        if not laid.exists():
            write_files(laid, {"references/baselines.md": SHIPPED, "healthchecks/_none.md": ""})
            monkeypatch.chdir(laid)
            COMMANDS[case] = case()
        folder = shutil.copytree(laid, Path(mkdtemp(dir=homes), "home"))
        monkeypatch.chdir(folder)
        path = folder / "references/baselines.md"
        text, in_header = re.subn(rf"(?m)^({name} = )\S+", rf"\g<1>{value}", path.read_text())
        path.write_text(text)
        if name and not in_header:
            add_row(folder, "Settings", f"| {name} | {value} | |")
        done = [run(*words, "--at", iso(at)) for *words, at in COMMANDS[case]]
        assert all(result.exit_code != 2 for result in done), done[-1].output
        return "".join(result.output for result in done).replace(str(folder), "")

    return of


@pytest.mark.parametrize(("name", "default", "cases"), SETTINGS, ids=[s[0] for s in SETTINGS])
def test_each_setting_has_an_effect(output, name, default, cases):
    for case in cases:
        if case not in USUAL:
            USUAL[case] = output(case)
            assert output(case) == USUAL[case]  # or any setting would seem to have an effect
        if any(output(case, name, value) != USUAL[case] for value in other_values(default)):
            return
    pytest.fail(f"no case is decided by {name}")


def test_a_price_has_an_effect(output):
    def priced():
        used = [
            replace(r, model="my-model", input_tokens=10**6, output_tokens=0) for r in runs("SSS")
        ]
        run_log(used)
        return [("analytics", "fleet", NOON)]

    assert "$21" not in output(priced)
    path = Path("references/baselines.md")
    path.write_text(
        path.read_text().replace("\n\n## Excluded", "\n| my-* | 7 | | | 9 |\n\n## Excluded")
    )
    assert "$21" in run("analytics", "fleet", "--at", iso(NOON)).output
