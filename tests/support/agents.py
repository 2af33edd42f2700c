"""The real Claude Code and Codex, each with a scratch home and a loopback stand-in for its model.

The stand-in obeys the steps in double brackets that it finds in a prompt, a skill or a tool's
output, and then answers with what its last tool printed.

    [[run COMMAND]]    [[skill NAME]]     [[delegate STEP]]    [[script JAVASCRIPT]]
    [[say TEXT]]       [[fail]]           [[wait]]
"""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

from support import REPOSITORY, program
from support.loopback import Response, serve

# Never the PATH: an agent that is found there is a person's own, of any version.
PROGRAMS = Path(os.environ.get("TWOGATE_AGENTS") or REPOSITORY / ".agent-programs")
INPUT, CACHE_READ, CACHE_WRITE, OUTPUT = 1000, 4000, 2000, 100  # the tokens of every reply
REFUSAL = "the stand-in refuses"
_STEP = re.compile(r"\[\[(run|skill|delegate|script|say|fail|wait) ?(.*?)\]\]")


def installed(name):
    path = PROGRAMS / "node_modules" / ".bin" / name
    return str(path) if path.exists() else pytest.skip(f"{name} is not installed: see .ci/run")


def next_step(conversation):
    """`conversation` has a role and a text for each message: user, tool or assistant."""
    steps, printed = [], "Done."
    for role, text in conversation:
        if role == "assistant":
            steps = steps[1:]
        else:
            steps = _STEP.findall(text) + steps
            printed = text if role == "tool" else printed
    return steps[0] if steps else ("say", _STEP.sub("", printed).strip() or "Done.")


def _text(content):
    if isinstance(content, list):
        keys = ("text", "content", "encrypted_content")
        return "\n".join(_text(part[key]) for part in content for key in keys if key in part)
    return content or ""


def _stream(events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(200, body, {"Content-Type": "text/event-stream"})


def _refusal():
    error = {"type": "invalid_request_error", "message": REFUSAL}
    return Response(400, {"type": "error", "error": error})


class Agent:
    def __init__(self, root, url):
        self.home, self.project, self.url = Path(root, "user"), Path(root, "project"), url
        self.folder = self.home / self.folder_name
        self.folder.mkdir(parents=True)
        self.project.mkdir(exist_ok=True)
        folders = (Path(sys.executable).parent, Path(program("node")).parent, "/usr/bin", "/bin")
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, folders)),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            # Whatever else it may try to reach is turned away by the stand-in.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), url),
            "NO_PROXY": "127.0.0.1",
        }

    def install(self, name, steps, folder="", **front_matter):
        fields = {"name": name, "description": f"Does the {name} job.", **front_matter}
        header = "".join(f"{key}: {value}\n" for key, value in fields.items())
        path = self.project / self.skills / (folder or name) / "SKILL.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\n{header}---\n\n{steps}\n")
        return path

    def start(self, command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=self.project, env=self.environment, text=True, **pipes)

    def ask(self, prompt, *options, wrapper=()):
        """What the agent printed. `wrapper` is a command that runs it."""
        with self.start([*wrapper, *self.command(prompt, *options)]) as process:
            try:
                return "".join(process.communicate(timeout=180))
            finally:
                process.kill()


class ClaudeCode(Agent):
    folder_name, skills = ".claude", ".claude/skills"

    def __init__(self, root, url):
        super().__init__(root, url)
        self.environment |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy-key-for-tests",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def command(self, prompt, *options):
        allowed = ("--permission-mode", "default", "--allowedTools", "Bash,Skill,Agent")
        return [installed("claude"), "-p", prompt, *allowed, *options]

    @staticmethod
    def model(request):
        if request.path != "/v1/messages":
            return {}
        conversation = []
        for message in request.json["messages"]:
            content = message["content"]
            blocks = content if isinstance(content, list) else [{"text": content}]
            for block in blocks[:1] if message["role"] == "assistant" else blocks:
                role = "tool" if block.get("type") == "tool_result" else message["role"]
                conversation.append((role, _text([block])))
        verb, what = next_step(conversation)
        if verb == "fail":
            return _refusal()
        calls = {
            "run": ("Bash", {"command": what}),
            "skill": ("Skill", {"skill": what}),
            "delegate": ("Agent", {"description": "A part", "prompt": f"[[{what}]]"}),
        }
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": what}
        if verb in calls:
            name, given = calls[verb]
            block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        written = {"ephemeral_1h_input_tokens": CACHE_WRITE, "ephemeral_5m_input_tokens": 0}
        usage = {
            "input_tokens": INPUT,
            "output_tokens": 1,
            "cache_read_input_tokens": CACHE_READ,
            "cache_creation_input_tokens": CACHE_WRITE,
            "cache_creation": written,
        }
        reply = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "content": []}
        reply |= {"model": request.json["model"], "usage": usage}
        end = {"stop_reason": "tool_use" if verb in calls else "end_turn"}
        events = [
            {"type": "message_start", "message": reply},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": OUTPUT}},
            {"type": "message_stop"},
        ]
        return _stream(events)


class Codex(Agent):
    folder_name, skills = ".codex", ".agents/skills"

    def __init__(self, root, url):
        super().__init__(root, url)
        self.environment["STAND_IN_KEY"] = "dummy-key-for-tests"
        (self.folder / "config.toml").write_text(f"""
            model_provider = "stand-in"
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            allow_login_shell = false
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            features.plugins = false
            features.shell_snapshot = false
            [model_providers.stand-in]
            name = "stand-in"
            base_url = "{url}/v1"
            env_key = "STAND_IN_KEY"
        """)

    def command(self, prompt, *options):
        return [installed("codex"), "exec", "--skip-git-repo-check", *options, prompt]

    @staticmethod
    def model(request):
        if request.path != "/v1/responses":
            return Response(404)
        conversation = []
        for item in request.json["input"]:
            kind = item.get("type", "")
            role = "assistant" if kind.endswith("_call") else item.get("role", "user")
            role = "tool" if kind.endswith("_output") else role
            if kind == "agent_message" and "NEW_TASK" in _text(item["content"]):
                conversation = []  # a subagent is shown its parent's turn, but has its own task
            conversation.append((role, _text(item.get("content") or item.get("output"))))
        verb, what = next_step(conversation)
        if verb == "fail":
            return _refusal()
        if verb == "run":
            verb, what = "script", f"text((await tools.exec_command({{cmd: {what!r}}})).output)"
        call = {"call_id": f"call_{uuid4().hex}"}
        function = {**call, "type": "function_call", "namespace": "collaboration"}
        task = {"task_name": "part", "message": f"[[{what}]]"}
        said = [{"type": "output_text", "text": what.rpartition("Output:\n")[2].strip()}]
        item = {
            "script": {**call, "type": "custom_tool_call", "name": "exec", "input": what},
            "delegate": {**function, "name": "spawn_agent", "arguments": json.dumps(task)},
            "wait": {**function, "name": "wait_agent", "arguments": "{}"},
            "say": {"type": "message", "role": "assistant", "content": said},
        }[verb]
        usage = {
            "input_tokens": INPUT + CACHE_READ,
            "input_tokens_details": {"cached_tokens": CACHE_READ},
            "output_tokens": OUTPUT,
            "total_tokens": INPUT + CACHE_READ + OUTPUT,
        }
        reply = {"id": f"resp_{uuid4().hex}"}
        events = [
            {"type": "response.created", "response": reply},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {**reply, "usage": usage}},
        ]
        return _stream(events)


@contextmanager
def running(kind, root):
    """Yields an agent of this kind. Its `server` has the requests that it made."""
    with serve(kind.model) as server:
        agent = kind(root, server.url)
        agent.server = server
        yield agent
