from datetime import date
from pathlib import Path

import pytest

from support import run
from twogate.base.errors import InputError
from twogate.home.healthcheck import parse_healthcheck
from twogate.home.targets import Target, with_sensitivity

SOURCE = '[source]\ntype = "file"\npath = "m.csv"\n'


def parse(toml):
    return parse_healthcheck(f"```toml\n{SOURCE}{toml}\n```\n", "api", "api.md", Path())


def only(keys):
    return parse(f"[[metric]]\n{keys}").metrics[0]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('name = "x"\nkind = "traffic"', ("traffic", "impact", "low")),
        ('name = "x"\nkind = "resource"', ("resource", "context", "high")),
        ('name = "x"\nkind = "resource"\nrole = "impact"', ("resource", "impact", "high")),
        ('name = "x"\nlimit = 0', ("capacity", "context", "low")),
        ('name = "cpu"', ("resource", "impact", "both")),
        ('name = "errors"\nworse = "both"', ("errors", "impact", "both")),
    ],
)
def test_a_kind_gives_defaults_and_a_guess_silences_nothing(keys, expected):
    metric = only(keys)
    assert (metric.kind, metric.role, metric.worse) == expected


def test_a_metric_takes_the_source_settings_unless_it_has_its_own():
    healthcheck = parse(
        'sensitivity = "low"\ntimezone = "Europe/Berlin"\n'
        'holidays = ["de-by", 2026-05-15, "2026-12-28 to 2026-12-29"]\n'
        '[[metric]]\nname = "a"\n[[metric]]\nname = "b"\nsensitivity = "high"'
    )
    metrics = (*healthcheck.metrics, healthcheck.default_metric("c"))
    assert [metric.sensitivity for metric in metrics] == ["low", "high", "low"]
    (calendar,) = {metric.calendar for metric in metrics}
    assert (calendar.zone, calendar.holidays) == ("Europe/Berlin", ("DE-BY",))
    assert calendar.dates == {date(2026, 5, 15), date(2026, 12, 28), date(2026, 12, 29)}
    flagged = with_sensitivity(Target("api", healthcheck, None), "normal").healthcheck
    assert {m.sensitivity for m in (*flagged.metrics, flagged.defaults)} == {"normal"}


def test_a_column_may_have_labels_in_its_name():
    assert only("""name = 'http_requests{job="web"}'""").kind == "traffic"


@pytest.mark.parametrize(
    ("toml", "line", "said"),
    [
        ('holidays = "Narnia"', 5, "neither a known calendar nor a date"),
        ('holidays = "US-ZZ"', 5, "neither a known calendar nor a date"),
        ('holidays = ["2026-13-01"]', 5, "neither a known calendar nor a date"),
        ("holidays = true", 5, "neither a known calendar nor a date"),
        ('sensitivity = "hihg"', 5, "Did you mean 'high'?"),
        ('expect = "office hours"', 5, "Mon-Fri 09:00-17:00"),
        ('[[metric]]\nname = "a"\nkind = "error"', 7, "Did you mean 'errors'?"),
        ('[[metric]]\nname = "a"\nlimit = "b"', 7, "not another metric"),
        ('[[metric]]\nname = "a"\nlimit = 5\nkind = "latency"', 7, "hard threshold"),
        ('[[metric]]\nname = "errors"\nobjective = 0.999', 7, "objective = 99.9"),
        ('[[metric]]\nname = "errors"\nobjective = 99', 7, 'unit = "ratio"'),
        ('[[metric]]\nname = "p99"\nobjective = 99', 7, 'kind = "errors"'),
        ('[[metric]]\nname = "a"\nmin_volume = 5', 7, "needs a volume"),
    ],
)
def test_a_bad_setting_names_its_line_and_a_remedy(toml, line, said):
    with pytest.raises(InputError) as raised:
        parse(toml)
    assert str(raised.value).startswith(f"api.md:{line}: ")
    assert said in str(raised.value)


@pytest.mark.parametrize(("path", "said"), [("~/m.csv", "p99_ms"), ("~nobody-here/m.csv", "read")])
def test_a_path_may_start_at_a_users_folder(tmp_path, monkeypatch, path, said):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "m.csv").write_text("timestamp,p99_ms\n2026-03-16T12:00:00Z,212\n")
    run("init", home := tmp_path / "home", "--no-skill", code=0)
    (home / "healthchecks/api.md").write_text(f"```toml\n{SOURCE.replace('m.csv', path)}```\n")
    assert said in run("check", "--home", home, "--at", "2026-03-16T12:00:00Z").output
