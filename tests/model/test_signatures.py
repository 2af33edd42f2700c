import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twogate.model.signatures import signature

RESULT = json.dumps(
    {
        "session_id": "a429b403-0000-4000-8000-5030c429d403",
        "total_cost_usd": 0.02,
        "usage": {"input_tokens": 429, "output_tokens": 503},
        "permission_denials": [{"tool_input": {"command": "cat private-notes"}}],
    },
    separators=(",", ":"),
)


@pytest.mark.parametrize(
    ("error", "action", "category"),
    [
        ("WEATHER_API_KEY is not set", "FIX CONFIG", "missing-secret"),
        ("missing secret: XAI_API_KEY", "FIX CONFIG", "missing-secret"),
        ("HTTP 401 Unauthorized", "FIX CONFIG", "missing-secret"),
        ("invalid argument --dayz", "FIX CONFIG", "config"),
        ("HTTP 429 from api.example.com", "WAIT-API", "rate-limit"),
        ('API Error: 529 {"error":{"type":"x","message":"Overloaded"}}', "WAIT-API", "unknown"),
        ("https://api.example.com/v1 returned 503", "WAIT-API", "unknown"),
        ("timeout connecting to api.example.com", "WAIT-API", "timeout"),
        ("digest timed out", "INVESTIGATE", "timeout"),
        ("KeyError: 'prices'", "INVESTIGATE", "api-change"),
        ("Unexpected token < in JSON at position 0", "INVESTIGATE", "api-change"),
        ("read 503 rows and lost one", "INVESTIGATE", "unknown"),
    ],
)
def test_an_error_gives_an_action_and_a_category(error, action, category):
    found = signature(error)
    assert (found.action, found.category, found.meaningful) == (action, category, True)


def test_one_cause_has_one_signature_whatever_its_ids_times_and_paths():
    first = signature(
        "2026-03-16T06:00:01Z GET https://api.example.com/a/1 503 after 31s (req_a1b2c3d4)"
    )
    second = signature(
        "2026-03-17T09:10:00Z GET https://api.example.com/b 503 after 2s (req_ffee0011)"
    )
    assert first == second
    assert first.host == "api.example.com"
    assert signature("HTTP 404") != signature("HTTP 403")


def test_a_file_name_is_not_a_host():
    assert signature("cannot open report.json in main.py").host == ""


def test_a_traceback_is_known_by_its_last_line():
    error = 'Traceback (most recent call last):\n  File "x.py", line 3\nValueError: no rows'
    assert signature(error).text == "ValueError: no rows"


def test_a_result_with_no_cost_means_that_the_model_was_never_reached():
    found = signature(RESULT.replace("0.02", "0")[20:])
    assert (found.text, found.meaningful) == ("model never reached", False)


@given(st.integers(0, len(RESULT) - 30), st.integers(70, 200))
def test_no_slice_of_a_result_is_shown_or_taken_for_a_cause(start, length):
    found = signature(RESULT[start : start + length])
    assert (found.text, found.meaningful, found.action) == ("no usable error", False, "INVESTIGATE")
    assert "private" not in found.advice


@pytest.mark.parametrize(
    ("piece", "text", "check"),
    [
        ('"is_error":true,"api_error_status":401,"total_cost_usd":0,', "credential", "expired"),
        ('"result":"Invalid API key · Please run /login","session_id":"a', "credential", "expired"),
        ('"result":"Credit balance is too low","total_cost_usd":0,', "out of credit", "credit"),
        ('"is_error":true,"result":"You\'ve hit your limit · resets 3am"', "usage limit", "limit"),
        ('"num_turns":1,"result":"API Error: 529 {\\"type', "provider", "status page"),
        ('"subtype":"error_max_turns","is_error":true', "limit of turns", "loops"),
        (
            '"permission_denials":[{"tool_name":"Bash","tool_use_id":"1',
            "no usable",
            "allowed tools",
        ),
        ('"modelUsage":{"claude-opus-4-7":{"inputTokens":9', "no usable", "own log"),
    ],
)
def test_what_a_slice_does_say_is_read(piece, text, check):
    assert text in signature(piece).text
    assert check in signature(piece).advice


def test_a_model_that_was_never_reached_lists_token_credit_and_limit():
    advice = signature(RESULT.replace("0.02", "0")[20:]).advice
    assert all(word in advice for word in ("used no tokens", "OAuth token", "credit", "limit"))


@pytest.mark.parametrize("error", ["", "Error", "failed", "exit code 1", "unknown error"])
def test_words_that_only_say_that_it_failed_link_no_skills(error):
    assert not signature(error).meaningful


@pytest.mark.parametrize(
    "error",
    [
        'Bash command failed for pattern "!`git log trunk..HEAD`": [stderr] unknown revision',
        'open "feeds.yml": no such file',
        "KeyError: 'session_id'",
        "tool_use ids were found without tool_result blocks",
        'expected one of ["daily", "weekly"]',
    ],
)
def test_a_plain_error_is_shown_whatever_its_quotes_and_words(error):
    assert signature(error).text == error


def test_a_credential_in_an_error_is_masked():
    assert "a1b2c3" not in signature("refused Bearer a1b2c3zzzzzzzzzz by the proxy").text


@given(st.text())
def test_a_signature_is_one_short_line(error):
    text = signature(error).text
    assert 0 < len(text) <= 120 and len(text.splitlines()) == 1
