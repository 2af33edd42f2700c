"""The readers, the hook and `record`, on what the real Claude Code and Codex write."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import REPOSITORY
from support.agents import (
    CACHE_WRITE,
    INPUT,
    OUTPUT,
    REFUSAL,
    ClaudeCode,
    Codex,
    installed,
    running,
)
from support.claude import read_fleet
from twogate.base.times import HOUR

FAILS_LAST = "[[run sleep 0.3]] [[run echo broke; exit 3]]"
RECORD = (sys.executable, "-m", "twogate", "record", "job", "--log", "runs.jsonl", "--")


@pytest.fixture
def claude(tmp_path):
    with running(ClaudeCode, tmp_path) as agent:
        yield agent


@pytest.fixture
def codex(tmp_path):
    with running(Codex, tmp_path) as agent:
        yield agent


def fleet_of(agent):
    return read_fleet(agent.folder_name[1:], time.time(), path=str(agent.folder))


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def replies(agent):
    asked = (request for request in agent.server.requests if request.path != "/v1/logs")
    return sum(type(agent).model(request).status == 200 for request in asked)


def spent(fleet):
    """How many replies' output the skills were charged, and how many nobody was."""
    both = (fleet.runs, fleet.outside_skills)
    return tuple(sum(run.output_tokens or 0 for run in runs) / OUTPUT for runs in both)


def interrupt(agent, prompt):
    agent.install("slow", "[[run touch begun; sleep 20]]")
    with agent.start(agent.command(prompt)) as process:
        deadline = time.monotonic() + 120
        while not (agent.project / "begun").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=120)


def test_claude_codes_transcripts_hook_and_events_agree_on_how_each_run_ended(claude):
    claude.environment |= {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_EXPORTER_OTLP_ENDPOINT": claude.url,
        "OTEL_LOG_TOOL_DETAILS": "1",
    }
    claude.install("fine", "[[run exit 1]] [[run sleep 0.3]] [[say Shipped.]]")
    claude.install("ship", FAILS_LAST)
    claude.install("deep", "[[run sleep 0.3]] [[fail]]", context="fork")
    for prompt in ("/fine now", "[[skill ship]]", "[[skill deep]] [[run true]]", "/deep", "Hello"):
        claude.ask(prompt, "--plugin-dir", str(REPOSITORY))
    expected = [("fine", "success"), ("ship", "partial"), ("deep", "failed"), ("deep", "failed")]

    log = claude.folder / "twogate" / "runs.jsonl"
    assert [(row["skill"], row["status"]) for row in rows(log)] == expected
    assert rows(log)[0]["cache_write_1h_tokens"] == 3 * CACHE_WRITE
    assert len(fleet_of(claude).runs) == 4
    log.unlink()

    exported = (request.body for request in claude.server.requests if request.path == "/v1/logs")
    Path("events.jsonl").write_bytes(b"\n".join(exported))
    transcripts = fleet_of(claude)
    for fleet in (transcripts, read_fleet("otel", time.time() + HOUR, path="events.jsonl")):
        assert [(run.skill, run.status) for run in fleet.runs] == expected
        assert REFUSAL in fleet.runs[2].error
        assert fleet.runs[0].cache_write_1h_tokens == 3 * CACHE_WRITE
        assert spent(fleet) == (8, replies(claude) - 8)
    assert (transcripts.runs[0].prompt, transcripts.runs[0].answer) == ("/fine now", "Shipped.")


def test_claude_codes_subagent_is_charged_to_the_skill_and_a_second_try_is_seen(claude):
    claude.install("plan", "[[delegate run true]]")
    claude.ask("/plan")
    claude.ask("/plan", "--continue")
    claude.ask("[[delegate run true]]")
    fleet = fleet_of(claude)
    assert [(run.status, run.run_again) for run in fleet.runs] == [
        ("success", True),
        ("success", False),
    ]
    assert sum(spent(fleet)) == replies(claude) and spent(fleet)[0] >= 8


def test_a_call_that_the_person_refuses_is_no_error_and_no_interruption(claude):
    claude.install("make", "[[run touch made]]")
    command = [installed("claude"), "-p", "--verbose", "--permission-mode", "default"]
    command += ["--input-format", "stream-json", "--output-format", "stream-json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command += ["--permission-prompt-tool", "stdio"]
    with subprocess.Popen(command, cwd=claude.project, env=claude.environment, **pipes) as process:

        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        send(type="user", message={"role": "user", "content": "/make"})
        for message in map(json.loads, process.stdout):
            if message["type"] == "control_request":
                reply = {"subtype": "success", "request_id": message["request_id"]}
                denial = {"behavior": "deny", "message": "Not now"}
                send(type="control_response", response={**reply, "response": denial})
            elif message["type"] == "result":
                process.stdin.close()
    (run,) = fleet_of(claude).runs
    assert (run.refused_calls, run.tool_errors, run.interrupted) == (1, 0, False)


@pytest.mark.parametrize(("kind", "prompt"), [(ClaudeCode, "/slow"), (Codex, "$slow")])
def test_ctrl_c_is_an_interruption_and_no_refusal(kind, prompt, tmp_path):
    with running(kind, tmp_path) as agent:
        interrupt(agent, prompt)
    (run,) = fleet_of(agent).runs
    assert (run.status, run.interrupted, run.refused_calls) == ("cancelled", True, 0)


def test_codex_counts_each_command_once_and_sees_a_failed_command_script_or_turn(codex):
    steps = {"ship": FAILS_LAST, "throws": "[[script throw Error('boom')]]", "dies": "[[fail]]"}
    for name, text in steps.items():
        codex.install(name, text)
        codex.ask(f"${name}")
    ship, throws, dies = fleet_of(codex).runs
    assert (ship.status, ship.error, ship.tool_calls, ship.tool_errors) == (
        "partial",
        "broke",
        2,
        1,
    )
    assert (ship.input_tokens, ship.prompt, ship.answer) == (3 * INPUT, "$ship", "broke")
    assert (throws.status, throws.tool_errors) == ("partial", 1) and "boom" in throws.error
    assert dies.status == "failed" and REFUSAL in dies.error


def test_a_codex_subagent_is_charged_to_its_skill_and_does_not_cancel_it(codex):
    codex.install("plan", "[[delegate run true]] [[wait]]")
    codex.ask("$plan")
    codex.ask("Hello")
    fleet = fleet_of(codex)
    assert [(run.skill, run.status) for run in fleet.runs] == [("plan", "success")]
    assert spent(fleet) == (5, 1) and replies(codex) == 6


def test_a_codex_skill_goes_by_its_front_matter_at_any_depth(codex):
    pdf = codex.install("pdf", "[[say Read.]]", folder="pdf-tools")
    codex.install("triage", "[[say Sorted.]]", folder="team/triage")
    codex.ask("$pdf")
    codex.ask(f"[[run cat {pdf}]]", "resume", "--last")
    codex.ask("[[run cat .agents/skills/team/triage/SKILL.md]]")
    fleet = fleet_of(codex)
    seen = [(run.skill, run.run_again) for run in fleet.runs]
    assert seen == [("pdf", True), ("pdf", False), ("triage", False)]
    assert set(fleet.installed) == {"pdf", "triage"}


@pytest.mark.parametrize(
    ("kind", "options", "resume"),
    [
        (ClaudeCode, ("--output-format", "json"), ("--continue",)),
        (Codex, ("--json",), ("resume", "--last")),
    ],
)
def test_record_charges_a_resumed_session_only_for_what_is_new(kind, options, resume, tmp_path):
    with running(kind, tmp_path) as agent:
        agent.environment["PYTHONPATH"] = os.fspath(REPOSITORY / "scripts")
        for more in ((), resume, resume):
            agent.ask("[[run true]]", *options, *more, wrapper=RECORD)
    logged = rows(agent.project / "runs.jsonl")
    assert [row["output_tokens"] for row in logged] == [2 * OUTPUT] * 3
    assert len({row.get("cost_usd") for row in logged}) == 1


def test_record_fails_a_fork_that_died_though_claude_code_exits_0(claude):
    claude.environment["PYTHONPATH"] = os.fspath(REPOSITORY / "scripts")
    claude.install("deep", "[[fail]]", context="fork")
    claude.ask("/deep", "--output-format", "json", wrapper=RECORD)
    (row,) = rows(claude.project / "runs.jsonl")
    assert row["status"] == "failed" and REFUSAL in row["error"]
