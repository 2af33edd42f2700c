"""What confirming and dismissing an incident change, through the commands alone."""

import pytest

from support import run
from support.loopback import serve
from support.services import NOW, report, service, wave
from twogate.base.times import DAY, HOUR, iso


def with_spikes(home, spikes, **options):
    """Each spike lasts 20 minutes and ends at its time. The first is recorded once it is over."""
    times, values = wave(days=50, swing=0)
    for end, peak in spikes.items():
        values[(times > end - 1200) & (times <= end)] = peak
    first = min(spikes)
    service(home, times, p99=values, refreshed=first - 3 * HOUR, **options)
    run("check", "--record", "--at", iso(first + HOUR), code=1)


def refresh(at):
    return run("refresh", "--at", iso(at), code=0).output


def test_dismissed_noise_is_context_after_it_has_left_the_learning_window(home):
    with_spikes(home, {NOW - 20 * DAY: 400, NOW - 3 * HOUR: 400, NOW: 500})
    refresh(NOW - DAY)
    report(at=NOW - 3 * HOUR, code=1)
    run("incident", "dismiss", "1", code=0)
    assert "dismissed as noise: a rise of up to 330" in refresh(NOW - DAY)
    assert "| dismissed rise | 330" in (home / "references/learned/api.md").read_text()
    assert [seen["why"] for seen in report(at=NOW - 3 * HOUR, code=0)["context"]] == ["dismissed"]
    assert "was dismissed" in run("check", "--at", iso(NOW - 3 * HOUR), code=0).output
    assert "dismissed incident" in run("explain", "api", "p99", "--at", iso(NOW - 3 * HOUR)).output
    report(code=1)


def test_a_dismissal_runs_out(home):
    with_spikes(home, {NOW - 32 * DAY: 400, NOW: 400})
    run("incident", "dismiss", "1", code=0)
    refresh(NOW - 3 * DAY)
    report(code=0)
    assert "no longer dismissed" in refresh(NOW - DAY)
    report(code=1)


@pytest.mark.parametrize(
    ("review", "peak", "hours_later", "told"),
    [
        ("confirm", 150, 6, True),
        ("confirm", 150, 2, True),
        ("", 150, 6, False),
        ("", 400, 6, True),
        ("dismiss", 400, 6, False),
    ],
)
def test_a_return_is_told_if_it_was_confirmed_or_is_serious_and_not_dismissed(
    home, review, peak, hours_later, told
):
    first = NOW - 8 * HOUR
    again = first + hours_later * HOUR
    with serve(lambda _: "ok") as chat:
        toml = f'[[notify]]\ntype = "webhook"\nurl = "{chat.url}"'
        with_spikes(home, {first: peak, again: peak}, toml=toml)
        run("check", "--notify", "--at", iso(first + HOUR), code=1)
        if review:
            run("incident", review, "1", code=0)
        for at in (again, again + 600, again + HOUR):
            run("check", "--record", "--notify", "--at", iso(at), code=1)
    assert len(chat.requests) == (3 if told else 1)  # the third is its all-clear
