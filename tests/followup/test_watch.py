"""`check --every`, as a process of its own. Its clock starts at `--at`."""

import signal
from functools import partial

import pytest

from support import run
from support.loopback import Response, serve
from support.oncall import SERIOUS, at, until, watching
from support.services import add_row, replace_in


def test_it_outlives_a_failing_channel_and_source_and_tells_each_thing_once(oncall):
    oncall.service(p99=[(0, 9, SERIOUS)])
    chat, data = oncall.chat, oncall.home / "api.csv"
    chat.handler = lambda _: Response(400)
    with watching(oncall.home, "--at", at(1), "--format", "json") as watch:
        watch.more_checks()
        delivered = []
        chat.handler = lambda request: delivered.append(request.json["text"]) or "ok"
        watch.more_checks()
        data.rename("away.csv")
        watch.more_checks()
        (oncall.home / "away.csv").rename(data)
        watch.more_checks()
    page, lost = delivered
    assert ("New: p99" in page, "Lost sight of open trouble: p99" in lost) == (True, True)
    assert watch.err.read_text().count("could not notify") == 1
    assert watch.checks[-1]["verdict"] == "findings"
    assert (len(oncall.rows), len(oncall.issues)) == (1, 1)
    assert next((oncall.memory / "logs").iterdir()).read_text().count("### skill-health") == 1


def test_it_refreshes_when_due_sees_an_edit_and_prints_only_changes(oncall):
    oncall.service(p99=[])
    baselines = oncall.home / "references" / "baselines.md"
    with watching(oncall.home, "--at", at(20), stop=signal.SIGINT) as watch:
        until(lambda: at(20)[:16] in baselines.read_text(), "the daily refresh")
        add_row(oncall.home, "Hard thresholds", "| api | p99 | > 90 |")
        until(lambda: "finding" in watch.out.read_text(), "the new threshold at work")
        replace_in(oncall.home / "healthchecks" / "api.md", "# api", "# api, edited")
        until(lambda: watch.err.read_text().count("refreshing api") == 2, "a second refresh")
    titles = [line for line in watch.out.read_text().splitlines() if line.startswith("# api")]
    assert ["healthy" in title for title in titles] == [True, False]
    assert len(oncall.chat.requests) == 1


def test_on_a_full_disk_it_keeps_checking_and_does_not_repeat_itself(oncall, monkeypatch):
    resource = pytest.importorskip("resource")
    oncall.service(p99=[(0, 9, SERIOUS)])
    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (0, 0))
    with serve(lambda _: "ok") as manager:  # it is told what is firing at every check
        monkeypatch.setenv("TWOGATE_NOTIFY_ALERTMANAGER", manager.url)
        with watching(oncall.home, "--at", at(1), preexec_fn=no_room):
            until(lambda: len(manager.requests) >= 3, "three checks")
    assert len(oncall.chat.requests) == 1


@pytest.mark.parametrize("more", [["--dry-run"], ["--format", "html"], ["--every", "0.1s"]])
def test_what_cannot_be_kept_up_is_refused(oncall, more):
    oncall.service(p99=[])
    assert "--every" in run("check", "--every", "30s", *more, code=2).stderr
