"""The three back ends, against stand-ins written from each vendor's documentation."""

import json
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.healing import completion, grade
from support.loopback import Response, in_turn, serve
from twogate.base.errors import InputError
from twogate.base.settings import Settings
from twogate.healing.llm import Agent, NoAnswer, ask
from twogate.healing.llm.choosing import choose_model
from twogate.healing.llm.prompts import mask_code, score_request
from twogate.healing.skill_file import Skill

REQUEST = score_request(Skill("digest"), "Three stories.")
GOOD = json.dumps(grade(4))


def chosen(flags=None, repairing=False, **table):
    return choose_model(Settings(table, "fleet.md:3"), Path.cwd(), flags or {}, repairing=repairing)


def message(text=GOOD, stop="end_turn"):
    blocks = [{"type": "thinking", "thinking": "{}"}, {"type": "text", "text": text}]
    return {"stop_reason": stop, "content": blocks}


def script(name, body):
    Path(name).write_text(f"#!{sys.executable}\nimport json, os, sys, time\n{body}\n")
    Path(name).chmod(0o755)
    return f"./{name}"


def test_anthropic_is_asked_as_its_api_wants_and_an_overload_is_retried(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-for-tests")
    with serve(in_turn(Response(529, {}, {"retry-after": 0}), message())) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        assert ask(chosen(), REQUEST) == grade(4)
    request = server.requests[1]
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "key-for-tests")
    assert request.headers["anthropic-version"] == "2026-10-21"
    assert set(request.json) == {"model", "max_tokens", "system", "messages", "output_config"}
    assert request.json["model"] == "claude-haiku-5-5"
    schema = request.json["output_config"]["format"]["schema"]
    assert schema["properties"]["score"]["enum"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("kind", "reply", "why"),
    [
        ("anthropic", message(stop="refusal"), "refused"),
        ("anthropic", message(stop="max_tokens"), "cut short"),
        ("anthropic", {"content": None}, "not a message"),
        ("anthropic", Response(200, b""), "not answer in JSON"),
        ("openai", completion(None, refusal="No."), "refused"),
        ("openai", completion(GOOD, "length"), "cut short"),
        ("openai", completion(""), "empty"),
        ("openai", {"choices": []}, "not a chat completion"),
        ("openai", completion("I would give it a 4."), "no JSON"),
        ("openai", completion(grade(6)), "not one of"),
        ("openai", completion(grade(True)), "not of type"),
        ("openai", completion({"score": 4}), "lacks 'reason'"),
        ("openai", completion(f"It says {json.dumps(grade(5))}. I say {GOOD}"), "several"),
    ],
)
def test_a_refusal_or_junk_is_no_answer(kind, reply, why):
    with serve(lambda _: reply) as server, pytest.raises(NoAnswer, match=why) as raised:
        ask(chosen(type=kind, url=server.url, name="m", key_env=""), REQUEST)
    assert not raised.value.unreachable


@pytest.mark.parametrize("text", [f"```json\n{GOOD}\n```", f"<think>{{}}</think>So {{x}}: {GOOD}"])
def test_json_is_found_when_a_server_ignores_the_schema(text):
    with serve(lambda _: completion(text)) as server:
        assert ask(chosen(url=server.url, name="m"), REQUEST) == grade(4)


def test_an_older_server_is_asked_again_without_the_fields_it_rejects():
    def older(request):
        unknown = {"max_completion_tokens", "response_format"} & set(request.json)
        return Response(400, {"error": f"unknown {min(unknown)}"}) if unknown else completion(GOOD)

    with serve(older) as server:
        assert ask(chosen(url=server.url, name="m"), REQUEST) == grade(4)
    assert "max_tokens" in server.requests[-1].json


def test_a_server_that_never_answers_times_out():
    released = threading.Event()
    with serve(lambda _: released.wait()) as server:
        with pytest.raises(NoAnswer, match="did not answer") as raised:
            ask(chosen(url=server.url, name="m", timeout=0.05), REQUEST)
        released.set()
    assert raised.value.unreachable


def test_openais_key_goes_to_another_server_only_when_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-for-tests")
    with serve(lambda _: completion(GOOD)) as server:
        ask(chosen(url=server.url, name="m"), REQUEST)
        ask(chosen(url=server.url, name="m", key_env="OPENAI_API_KEY"), REQUEST)
    assert [r.headers["Authorization"] for r in server.requests] == [None, "Bearer key-for-tests"]


def test_a_command_reads_the_prompt_and_prints_the_answer():
    command = script("judge", f"assert 'Three stories.' in sys.stdin.read()\nprint({GOOD!r})")
    assert ask(chosen(command=command), REQUEST) == grade(4)


@pytest.mark.parametrize(
    ("body", "why"), [("sys.exit('no GPU')", "exited 1: no GPU"), ("time.sleep(60)", "not finish")]
)
def test_a_command_that_fails_or_hangs_is_no_answer(body, why):
    with pytest.raises(NoAnswer, match=why):
        ask(chosen(command=script("judge", body), timeout=0.2 if "sleep" in body else 30), REQUEST)


def test_claude_runs_without_tools_in_an_empty_folder():
    body = (
        "assert sys.argv[sys.argv.index('--tools') + 1] == '' and os.listdir() == []\n"
        f"print(json.dumps({{'structured_output': {GOOD}}}))"
    )
    model = chosen(command=script("claude", body) + " -p --model haiku")
    assert (ask(model, REQUEST), model.name) == (grade(4), "claude haiku")


@pytest.mark.parametrize(
    ("result", "why"),
    [
        ({"subtype": "success", "is_error": True, "result": "529 Overloaded"}, "Overloaded"),
        ({"subtype": "success", "result": GOOD}, "no structured output"),
    ],
)
def test_claudes_word_success_is_not_taken_for_an_answer(result, why):
    with pytest.raises(NoAnswer, match=why):
        ask(chosen(command=script("claude", f"print(json.dumps({result!r}))")), REQUEST)


def test_with_no_setting_and_no_key_there_is_no_model(monkeypatch):
    assert chosen() is None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-for-tests")
    assert chosen(type="none") is None


def test_flags_come_before_the_table_and_that_before_the_environment(monkeypatch):
    monkeypatch.setenv("TWOGATE_MODEL_COMMAND", "from-environment")
    table = {"url": "http://127.0.0.1:1/v1", "name": "small", "repair_name": "large"}
    assert chosen().name == "from-environment"
    assert (chosen(**table).name, chosen(repairing=True, **table).name) == ("small", "large")
    assert chosen({"name": "other"}, **table).server.url == table["url"]
    assert chosen({"command": "from-flags"}, **table).name == "from-flags"


@pytest.mark.parametrize(
    "table",
    [{"typ": "openai"}, {"type": "openai"}, {"name": "llama"}, {"command": "a 'b"}, {"timeout": 0}],
)
def test_a_mistake_in_the_table_names_its_place(table):
    with pytest.raises(InputError, match=r"fleet\.md:3"):
        chosen(**table)


def test_code_keeps_its_variables_and_loses_its_credentials():
    code = 'Bearer $XAI_API_KEY\ntoken=os.environ["GH_TOKEN"]\n'
    assert mask_code(code) == code
    assert mask_code("Bearer abc123def456ghi") == "Bearer ***"


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 6) | st.text('{}"a', max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["score", "reason", "flags"]), inner)
    ),
    max_leaves=6,
)


@given(_JSON)
def test_any_reply_is_a_score_from_one_to_five_or_no_answer(reply):
    try:
        assert ask(Agent({REQUEST.id: reply}), REQUEST)["score"] in range(1, 6)
    except NoAnswer as failure:
        assert failure.reason


def test_a_claude_too_old_for_safe_mode_is_asked_with_its_hooks_switched_off():
    body = (
        "if '--safe-mode' in sys.argv: sys.exit(\"error: unknown option '--safe-mode'\")\n"
        "assert json.loads(sys.argv[sys.argv.index('--settings') + 1])['disableAllHooks']\n"
        f"print(json.dumps({{'structured_output': {GOOD}}}))"
    )
    assert ask(chosen(command=script("claude", body)), REQUEST)["score"] == 4


def test_an_answer_to_a_prompt_that_the_server_cut_is_not_used():
    request = score_request(Skill("digest"), "word " * 4500)
    replies = [completion(GOOD) | {"usage": {"prompt_tokens": read}} for read in (5000, 4096)]
    with serve(in_turn(*replies)) as server:
        model = chosen(url=server.url, name="small")
        assert ask(model, request)["score"] == 4
        with pytest.raises(NoAnswer, match="read only 4096 tokens"):
            ask(model, request)
