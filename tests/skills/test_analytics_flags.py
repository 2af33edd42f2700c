import re

import pytest

from support.ledger import T0
from twogate.base.times import DAY, HOUR
from twogate.home.daily_log import count_exits, exit_kind, read_sections
from twogate.model.rules import Rules
from twogate.model.runs import Counters, Fleet, Run, Schedule, TokenUse, Totals
from twogate.model.series import Missing
from twogate.skills.analytics import analyse
from twogate.skills.analytics_report import article, as_json, chat, verdict_line
from twogate.skills.skill_health import Selection, parse_selector

STATUSES = {"S": "success", "F": "failed", "C": "cancelled"}
DAILY = Schedule("digest", None, "0 6 * * *")


def runs(outcomes, skill="digest"):
    first = T0 - len(outcomes) * HOUR
    return tuple(Run(skill, first + n * HOUR, STATUSES[o]) for n, o in enumerate(outcomes))


def view_of(fleet, hours=168, at=T0, log=()):
    return analyse("fleet", fleet, log, at, hours, Rules())


def flags(fleet, **options):
    return [usage.flag for usage in view_of(fleet, **options).flagged]


def log_of(folder, text):
    (folder / "logs").mkdir(exist_ok=True)
    (folder / "logs" / "2026-03-16.md").write_text(text)
    return read_sections(folder, T0 - DAY, T0)


@pytest.mark.parametrize(
    ("outcomes", "flag"),
    [
        ("F", None),
        ("FF", "ALL_FAIL"),
        ("SF", None),
        ("SSSSSSSSFF", None),
        ("SSSSSSSSSSSSFFF", "CONSECUTIVE_FAILURES"),
        ("SSSSSSSSSSSSFFCF", "CONSECUTIVE_FAILURES"),
        ("FSS", "LOW_SUCCESS"),
        ("FSSS", "LOW_SUCCESS"),
        ("FSSSS", None),
        ("CCCS", None),
        ("CCC", None),
    ],
)
def test_outcomes_give_the_first_flag_that_matches(outcomes, flag):
    assert flags(Fleet(runs(outcomes))) == ([flag] if flag else [])


@pytest.mark.parametrize(("count", "expected"), [(4, []), (5, ["DUPLICATE_RUNS"])])
def test_over_twice_the_slots_is_duplicate_runs(count, expected):
    assert flags(Fleet(runs("S" * count), (DAILY,)), hours=48) == expected


@pytest.mark.parametrize(("at", "expected"), [(T0 - 3 * HOUR, ["SILENT"]), (T0 - 3 * HOUR - 1, [])])
def test_silence_allows_for_lateness(at, expected):
    assert flags(Fleet(schedules=(DAILY,)), hours=12, at=at) == expected


def test_slots_count_only_while_a_skill_is_enabled():
    on, off = (Schedule("digest", T0 - d * DAY, "0 6 * * *", d == 5) for d in (5, 2))
    [usage] = view_of(Fleet(schedules=(on, off))).skills
    assert (usage.slots, usage.flag) == (3, None)


def test_runs_outside_the_window_are_not_counted():
    fleet = Fleet(tuple(Run("digest", T0 + s, "success") for s in (-DAY, 1 - DAY, 0, 1)))
    assert view_of(fleet, hours=24).statuses.total() == 2


def test_counters_make_up_no_runs_but_show_that_a_skill_ran():
    counters = {
        "digest": Counters(last_success=T0 - HOUR, total_runs=400),
        "feed": Counters(last_failed=T0 - HOUR, total_runs=90, consecutive_failures=9),
    }
    view = view_of(Fleet(schedules=(DAILY,), counters=counters, full_history=False))
    assert [(u.skill, u.flag) for u in view.flagged] == [("feed", "CONSECUTIVE_FAILURES")]
    assert (as_json(view)["totals"]["runs"], as_json(view)["complete"]) == (0, False)


def test_a_history_with_holes_gives_no_rate():
    view = view_of(Fleet(runs("FFSS"), full_history=False))
    assert (view.flagged, view.success_rate, "%" in article(view)) == ([], None, False)


@pytest.mark.parametrize(("hours", "count", "flagged"), [(24, 10, 1), (48, 1, 0)])
def test_saved_totals_count_only_for_their_own_window(hours, count, flagged):
    totals = {"digest": Totals(T0 - DAY - 60, T0 - 60, 6, 4, 0)}
    view = view_of(Fleet(runs("S"), full_history=False, totals=totals), hours)
    assert (view.statuses.total(), len(view.flagged)) == (count, flagged)


def test_tokens_are_counted_once_and_without_their_runs():
    run = Run("digest", T0, "success", input_tokens=1, output_tokens=10)
    uses = tuple(TokenUse("digest", T0 - days * DAY, 1, 10) for days in (9, 2, 0))
    assert as_json(view_of(Fleet((run,), token_use=uses)))["totals"]["output_tokens"] == 20
    assert as_json(view_of(Fleet((run,))))["totals"]["output_tokens"] == 10


def test_a_fleet_that_cannot_be_read_is_neither_silent_nor_ok():
    view = view_of(
        Fleet(schedules=(DAILY,), missing=(Missing("fleet", "the state is unreadable"),))
    )
    assert (view.flagged, verdict_line(view)) == ([], "UNKNOWN: the state is unreadable")


def test_the_strongest_flag_is_the_verdict():
    view = view_of(Fleet(runs("FFFF", "feed"), (DAILY,)))
    assert verdict_line(view).startswith("SILENT: digest, 7 slots due and no run")


def test_a_large_fleet_shows_its_busiest_and_counts_the_rest():
    every = sorted((r for n in range(20) for r in runs("F" * (n + 2), f"s{n}")), key=lambda r: r.ts)
    view = view_of(Fleet(tuple(every)))
    busiest = article(view).partition("## Busiest skills")[2].partition("## ")[0]
    busiest = re.sub(" +", " ", busiest)
    assert (busiest.count("\n| s"), "| s19 | 21 |" in busiest, "| s4 " in busiest) == (
        15,
        True,
        False,
    )
    assert chat(view).endswith("+15 more")
    short = chat(view, 200)
    assert len(short) <= 200
    assert short.endswith(f"+{20 - short.count('ALL_FAIL')} more")


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("DIGEST_OK", "ok"),
        ("DIGEST_OK_SILENT", "quiet"),
        ("DIGEST_QUIET", "quiet"),
        ("SKIP_UNCHANGED", "skip_unchanged"),
        ("DIGEST_NEW_INFO", "new_info"),
        ("DIGEST_SKIP", "skip_other"),
        ("DIGEST_FAILED", "error"),
        ("DIGEST_ERROR", "error"),
        ("DIGEST_PARTIAL", "partial"),
        ("DIGEST_NO_NEW_INFO", "uncategorized"),
        ("OKTA_TOKEN", "uncategorized"),
    ],
)
def test_a_marker_names_its_exit_kind(marker, kind):
    assert exit_kind(marker) == kind


def test_each_log_entry_counts_once_for_its_skill(tmp_path):
    text = (
        "# Monday\n## Token Report (06:00)\nTOKEN_REPORT_ERROR, retried\n### Result\n"
        "TOKEN_REPORT_OK; DIGEST_FAILED was seen\n## 07:10 UTC token\nNEW_INFO\n"
        "## digest\nWrote it, using GITHUB_TOKEN.\n## Notes\nDIGEST_SKIP and OTHER_OK\n"
    )
    assert count_exits(log_of(tmp_path, text), ["token", "token-report", "digest"]) == {
        "token-report": {"ok": 1},
        "token": {"new_info": 1},
        "digest": {"uncategorized": 1, "skip_other": 1},
    }


@pytest.mark.parametrize(
    ("outcomes", "last", "expected"),
    [("SSS", "DIGEST_SKIP", ["ALL_SKIP"]), ("SSS", "DIGEST_OK", []), ("SS", "DIGEST_SKIP", [])],
)
def test_only_skips_over_three_runs_is_all_skip(tmp_path, outcomes, last, expected):
    log = log_of(tmp_path, f"### digest\nSKIP_UNCHANGED\n### digest\n{last}\n")
    assert flags(Fleet(runs(outcomes)), log=log) == expected


@pytest.mark.parametrize(
    ("text", "selection"),
    [
        (" ", Selection()),
        ("digest", Selection("digest")),
        ("analytics-daily", Selection("analytics-daily")),
        ("404-watch", Selection("404-watch")),
        *[(text, Selection(hours=72)) for text in ("analytics:72", "Metrics 72", "72")],
        *[(text, Selection(hours=720)) for text in ("720", "721", "analytics:" + "9" * 5000)],
        *[(t, Selection(hours=168)) for t in ("metrics", "analytics:", "analytics:x", "0", "-3")],
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_selector_chooses_the_view(text, selection):
    assert parse_selector(text) == selection


def test_an_attempt_that_a_retry_put_right_counts_in_neither_rate():
    attempts = [
        Run("digest", T0 - day * DAY + attempt, status, run_id=str(day), attempt=attempt)
        for day in (3, 2, 1)
        for attempt, status in ((1, "failed"), (2, "success"))
    ]
    text = article(view_of(Fleet(tuple(attempts))))
    assert "3 failed. Success rate 100%, leaving out 3 retried attempts." in text
    assert "Failure rates" not in text
