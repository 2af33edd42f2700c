import json
import socket

from examples.generate import write_fleet
from support import run, run_json, tree
from support.services import NOW, add_row, service, spiking_service, wave, write_healthcheck
from twogate.base.times import DAY, HOUR, iso

AT = ("--at", iso(NOW))


def said(level, *targets, code=0):
    items = run_json("doctor", *targets, *AT, code=code)["items"]
    return "\n".join(item["message"] for item in items if item["level"] == level)


def schedule_a_refresh(home):
    (home / ".github/workflows").mkdir(parents=True)
    (home / ".github/workflows/w.yml").write_text("on: {schedule: [cron: '0 3 * * *']}\n# twogate")


def fleet(folder, runs):
    folder.mkdir()
    rows = [{"skill": "digest", "ts": iso(time), **fields} for time, fields in runs]
    (folder / "runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    schedule = {"skill": "digest", "ts": rows[0]["ts"], "schedule": "0 6 * * *", "enabled": True}
    (folder / "schedule.jsonl").write_text(json.dumps(schedule) + "\n")
    return folder


def daily(days, **fields):
    return [(NOW - day * DAY - 5 * HOUR, {"status": "success", **fields}) for day in days]


def test_a_sound_home_gets_no_advice_and_is_not_changed(home):
    spiking_service(home)
    write_fleet(home / "fleet", int(NOW - 5 * DAY))
    schedule_a_refresh(home)
    before = tree(home)
    assert said("advice") == ""
    assert "api: its file source gave 1 series" in said("ok")
    assert tree(home) == before


def test_every_faulty_file_is_named_in_one_run(home):
    spiking_service(home)
    write_healthcheck(home, "typo", "[[notify]]\ntype = 'webhok'")
    write_healthcheck(home, "broken", "oops")
    add_row(home, "Hard thresholds", "| api | p99 | high |")
    (home / "references/known-chronic.md").write_text("## Vague\n\n- **Match:** api / p99\n")
    errors = said("error", code=2)
    assert all(f"{name}.md:" in errors for name in ("typo", "broken", "baselines", "known-chronic"))


def test_a_source_that_cannot_be_reached_exits_3(home):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        toml = (
            f'[source]\ntype = "prometheus"\nurl = "{url}"\n[[metric]]\nname = "up"\nquery = "up"'
        )
        (home / "healthchecks/prom.md").write_text(f"```toml\n{toml}\n```\n")
        assert "prom" in said("unreachable", code=3)


def test_it_advises_on_no_impact_metric_no_cadence_and_a_misspelt_healthcheck(home):
    spiking_service(home, toml='[[metric]]\nname = "p99"\nrole = "context"')
    add_row(home, "Hard thresholds", "| apo | p99 | > 5 |")
    advice = said("advice")
    assert all(words in advice for words in ('role = "impact"', "cadence", "Did you mean 'api'?"))


def test_it_advises_on_an_unquoted_schedule_and_a_duplicate_key(tmp_path):
    entry = "  digest: { enabled: true, schedule: %s }\n"
    text = "skills:\n" + entry % '"0 6 * * *"' + entry % "'0 7 * * *'"
    (tmp_path / "aeon.yml").write_text(text)
    lines = [line for line in said("advice", ".").splitlines() if line.startswith("aeon.yml:")]
    assert len(lines) == 2


def test_it_advises_on_a_dead_scorer(tmp_path):
    scored = daily(range(20, 5, -1), score=4)
    assert "scorer has stopped" in said(
        "advice", fleet(tmp_path / "a", scored + daily(range(5, -1, -1)))
    )
    assert said("advice", fleet(tmp_path / "b", scored + daily(range(5, -1, -1), score=4))) == ""


def test_it_advises_on_slots_that_are_often_skipped(tmp_path):
    often, seldom = ([day for day in range(20, -1, -1) if day % every != 1] for every in (4, 10))
    assert "5 of its last 20 slots were skipped" in said(
        "advice", fleet(tmp_path / "a", daily(often))
    )
    assert "skipped" not in said("advice", fleet(tmp_path / "b", daily(seldom)))


def test_it_advises_on_wasted_retries(tmp_path):
    def retried(name, count):
        failures = [(NOW - 5 * HOUR + 600 * n, {"status": "failed"}) for n in range(count + 1)]
        return said("advice", fleet(tmp_path / name, daily(range(9, 0, -1)) + failures))

    assert "digest (10)" in retried("a", 10)
    assert "retries" not in retried("b", 9)


def test_it_says_how_to_begin_when_there_is_nothing(tmp_path):
    assert "twogate init" in run("doctor", code=2).stdout


def test_a_callee_that_no_metric_belongs_to_is_named(home):
    times, values = wave()
    calls = '[[calls]]\ncaller = "web"\ncallee = ["db", "cart"]'
    service(home, times, toml=calls, **{"web/p99": values, "carts/p99": values, "db/cpu": values})
    advice = said("advice")
    assert "names 'cart', but no metric is of that component. Did you mean 'carts'?" in advice
    assert "names 'db'" not in advice


def test_a_home_that_was_just_checked_is_not_told_to_schedule_a_refresh(home):
    spiking_service(home)
    assert "cadence" in said("advice")
    run("check", "--record", *AT)
    assert "cadence" not in said("advice")


def test_series_that_are_unknown_for_one_reason_share_a_line(home):
    times, values = wave()
    service(home, times, refreshed=None, **{f"s{number}/p99": values for number in range(30)})
    (line,) = (each for each in said("advice").splitlines() if "no baseline" in each)
    assert "and 29 more" in line
