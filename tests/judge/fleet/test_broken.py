from dataclasses import replace

import numpy as np
import pytest

from support.fleets import NOON, TODAY, detailed, fleet, judge, runs
from twogate.base.times import DAY
from twogate.judge.fleet.log_lines import tells_of_trouble
from twogate.model.conditions import parse_condition
from twogate.model.rules import ChronicEntry
from twogate.sources.agent_work import Work


def with_errors(errors, calls=20, **rules):
    return judge(fleet(detailed(tool_errors=errors, tool_calls=calls)), **rules).findings


def test_a_success_whose_tool_calls_fail_far_more_than_usual_is_a_finding():
    [found] = with_errors([0, 1] * 5 + [12])
    assert (found.kind, found.start) == ("broken", TODAY)
    assert "12 of 20 tool calls failed (60%, usually 2%)" in found.evidence


def test_it_is_never_learned_and_ends_with_a_good_run_or_when_accepted():
    assert "in 80 runs" in with_errors([0] * 10 + [12] * 80)[0].evidence
    assert not with_errors([0] * 10 + [12] * 5 + [1])
    assert not with_errors([0] * 10 + [12] * 9, accepted=[("digest", TODAY - 6.5 * DAY)])


def test_a_few_calls_are_too_few_until_they_keep_failing():
    assert not with_errors([0] * 10 + [1], calls=2)
    assert with_errors([0] * 10 + [2] * 3, calls=2)


def test_calls_that_nearly_all_fail_are_a_finding_with_no_history():
    assert with_errors([20]) and with_errors([19] * 30)


@pytest.mark.parametrize("share", [0.02, 0.1, 0.4])
def test_a_steady_share_of_errors_is_no_finding(share):
    rng = np.random.default_rng(1)
    assert not any(with_errors(rng.binomial(20, share, 30).tolist()) for _ in range(30))


@pytest.mark.parametrize(
    "line",
    [
        "- Notification sent: no (./notify blocked by the sandbox)",
        "- **Notification:** FAILED, Telegram returned 400",
        "Could not send the digest to Slack",
        "./notify requires approval, so the summary was not delivered",
        "Notification sent via ./notify (channels skipped silently — none configured).",
        "DIGEST_NOTIFY_FAILED",
        "XAI returned HTTP 401, used WebSearch instead",
        "Sources: xai=fail(401)",
        "BANKR_API_KEY was rejected",
        "Error: invalid x-api-key",
        "GitHub said: Bad credentials",
        "Telegram sendMessage failed: chat not found",
        "./notify exited with code 1",
        "Notification not sent: TELEGRAM_BOT_TOKEN missing",
        "Error sending Telegram message",
        "Failed to publish the article",
        "API key not valid. Please pass a valid API key.",
        "xAI: 403 (team has no credits)",
        "sweep: FAILED - WALLET_URL env var missing",
        "- **Status:** FAILED",
        "FAILED to fetch any feed",
        "The sweep FAILED after three tries",
        "PRICES_ERROR: the host could not be resolved",
        "- status: DIGEST_NO_CONFIG",
        "DIGEST_MISSING_CONFIG",
        "- **Status:** failed (no source answered)",
        "status=ERROR",
        "FATAL: no database",
        "DIGEST_OK for the first feed\nPRICES_ERROR: no source answered",
    ],
)
def test_a_line_that_tells_of_trouble(line):
    assert tells_of_trouble(line)


@pytest.mark.parametrize(
    "line",
    [
        "- **Notification sent:** yes (market fetch failed)",
        "- Notification sent: no — FRESHNESS_OK",
        "Notification not sent: nothing new",
        "Notification: skipped, as the price fetch failed",
        "./notify was blocked, so queued in .pending-notify/ for post-run delivery",
        "XAI_API_KEY is not set, used WebSearch",
        "Reddit returned 403 for the anonymous feed",
        "Read 401 posts; 401(k) inflows rose; volume $401.5k; closed PR #401",
        "Attackers gained unauthorized access to the bridge",
        "The HTTP 401 of last week is fixed",
        "Delivery errors: none",
        "Status: error rate is normal",
        "Outcome: error-free",
        "Sent Telegram summary of 3 failed builds",
        "Discord outage: users failed to send messages",
        "Tweet not posted: dry run",
        "Notify failed at first, but succeeded on retry",
        "Top story: the outage gave HTTP 401 to everyone",
        "The token unlock expired yesterday",
        "Reviewed 3 pull requests; the build of the second FAILED.",
        "FAILED tests/test_a.py::test_b",
        "12 passed, 0 FAILED",
        "- Source: xai: FAILED, used a search\n- DIGEST_OK",
    ],
)
def test_a_line_that_does_not(line):
    assert not tells_of_trouble(line)


def test_a_result_that_was_not_delivered_is_a_finding_until_one_is():
    [found] = judge(fleet(detailed(error=["", "", "Telegram delivery failed"]))).findings
    assert (found.kind, found.action) == ("broken", "FIX CONFIG")
    assert not judge(fleet(detailed(error=["", "Telegram delivery failed", ""]))).findings


def test_a_run_that_says_it_failed_is_a_finding_until_one_does_not():
    [found] = judge(fleet(detailed(error=["", "", "DIGEST_NO_CONFIG"]))).findings
    assert (found.kind, found.action, found.start) == ("broken", "FIX CONFIG", TODAY)
    assert not judge(fleet(detailed(error=["", "DIGEST_ERROR", ""]))).findings


def corrected(pattern, sign="run_again"):
    history = detailed(**{sign: [letter == "x" for letter in pattern]})
    if sign == "interrupted":
        history = [replace(run, status="cancelled") if run.interrupted else run for run in history]
    return judge(fleet(history, schedule="", on_demand=True)).findings


@pytest.mark.parametrize(
    ("sign", "words"),
    [
        ("interrupted", "4 interrupted"),
        ("refused_calls", "4 had a tool call refused"),
        ("run_again", "4 run again at once"),
    ],
)
def test_a_rise_in_what_the_person_corrects_is_a_finding_until_five_runs_are_calm(sign, words):
    usual = "-" * 12 + "x" + "-" * 12
    [found] = corrected(usual + "xx-xx", sign)
    assert found.kind == "quality" and found.evidence.endswith(f"usually 4%; {words}")
    assert corrected(usual + "xx-xx-", sign) and not corrected(usual + "xx-xx----", sign)
    assert not corrected(usual + "x", sign)


@pytest.mark.parametrize("share", [0.05, 0.3, 1])
def test_a_steady_share_of_corrections_is_seldom_a_finding(share):
    rng = np.random.default_rng(2)
    patterns = (np.where(rng.random(40) < share, "x", "-") for _ in range(100))
    assert sum(bool(corrected(pattern)) for pattern in patterns) <= 2


def test_a_credential_must_be_refused_run_after_run():
    refused = "NEWS_API_KEY was rejected"
    assert not judge(fleet(detailed(error=[refused, "", refused, refused]))).findings
    [found] = judge(fleet(detailed(error=["", refused, refused, refused]))).findings
    assert (found.category, found.start) == ("missing-secret", TODAY - 2 * DAY)


def test_skills_with_one_refused_credential_are_one_incident():
    both = (detailed(pattern="SSS", skill=s, error=f"{s}: NEWS_API_KEY expired") for s in "ab")
    [incident] = judge(fleet(*both)).incidents
    assert (incident.subjects, incident.cause) == (("a", "b"), "credential refused: NEWS_API_KEY")


def test_a_chronic_entry_can_explain_it():
    entry = ChronicEntry("No chat", "fleet", "*", parse_condition("broken_runs > 5"), error="Slack")
    watched = fleet(detailed(pattern="SS", error="Slack delivery failed"))
    assert judge(watched, chronic=(entry,)).verdict == "healthy"


@pytest.mark.parametrize("pattern", ["F" + "." * 20, "P" + "." * 9])
def test_a_skill_that_has_never_succeeded_is_never_healthy(pattern):
    report = judge(fleet(runs(pattern), runs("S", "other"), schedule=""))
    assert report.skills["digest"].status == "WARNING"
    assert "has never succeeded" in report.context[0].evidence


def test_nor_is_it_after_a_repair():
    watched = fleet(runs("FFF"), restarts={"digest": NOON - 60})
    assert judge(watched).skills["digest"].status == "WARNING"


@pytest.mark.parametrize(("errors", "status"), [(7, "WARNING"), (3, "HEALTHY")])
def test_a_skill_whose_tools_have_always_mostly_failed_is_not_healthy(errors, status):
    report = judge(fleet(detailed(tool_errors=[errors] * 20, tool_calls=10)))
    assert (report.skills["digest"].status, report.findings) == (status, ())


def test_an_agents_run_says_what_most_of_its_tool_calls_ran_into():
    work = Work("digest", "1", TODAY, TODAY, finished=True)
    for call, error in enumerate(["timed out"] + ["curl: no such host"] * 6 + [""]):
        work.tool_ended(str(call), error)
    before = detailed(last=TODAY - DAY, tool_errors=[0] * 10, tool_calls=8)
    [found] = judge(fleet(before, [work.run()])).findings
    assert found.evidence.endswith('"curl: no such host"')
