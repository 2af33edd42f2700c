from pathlib import Path

import pytest

from support import run
from twogate.base.errors import InputError
from twogate.base.settings import Settings
from twogate.healing.context import read_settings, verify
from twogate.model.series import Healthcheck


def healthcheck(**tables):
    return Healthcheck("fleet", Path.cwd(), Settings(), settings=Settings(tables, "fleet.md:2"))


def test_good_tables_are_accepted_with_no_key_and_nothing_running():
    good = healthcheck(model={"type": "anthropic"}, repair={"cooldown": "2h", "daily_cap": 1})
    verify(good)
    limits = read_settings(good, {}).limits
    assert (limits.cooldown_s, limits.daily_cap) == (7200, 1)


@pytest.mark.parametrize(
    "tables",
    [
        {"model": {"type": "antropic"}},
        {"model": {"repair_name": 5}},
        {"score": {"outputs": "out.md"}},
        {"repair": {"daily_cap": 0}},
        {"repair": {"repo": "no-owner"}},
        {"repair": {"base": "--force"}},
    ],
)
def test_a_mistake_in_any_table_is_found_and_placed(tables):
    with pytest.raises(InputError, match=r"fleet\.md:2"):
        verify(healthcheck(**tables))


@pytest.mark.parametrize("command", ["score", "evals", "repair", "self-review"])
def test_a_metrics_file_is_not_a_fleet(command):
    Path("m.csv").write_text("timestamp,x\n")
    assert "not a fleet" in run(command, "m.csv", code=2).stderr
