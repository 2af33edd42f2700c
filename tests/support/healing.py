"""A small fleet in a real git repository, with stand-ins for a model and for GitHub."""

import json
import sys
from pathlib import Path

from support import git, run
from support.loopback import Response
from twogate.base.times import DAY, HOUR, iso, parse_time
from twogate.home.issues import read_issues

START = parse_time("2026-03-01T06:00:00Z")
KEY_ERROR = "KeyError: 'prices'"
OLD_SHAPE = {"prices": [{"coin": "BTC", "usd": 70000}, {"coin": "ETH", "usd": 3500}]}
NEW_SHAPE = {"data": {"quotes": OLD_SHAPE["prices"]}}

SKILL = f"""---
name: prices
description: Report the day's coin prices.
metadata:
  test: {sys.executable} parse.py {{response}}
---

# Prices

Fetch the prices, save them as memory/responses/prices.json, and run parse.py on that file.
Send `Authorization: Bearer $COIN_API_KEY`.

## Rubric

Every coin has its price in dollars.
"""
PARSER = """import json
import sys

reply = json.load(open(sys.argv[1]))
for row in reply["prices"]:
    print(f"- {row['coin']}: ${row['usd']}")
"""


def edit(find, replace, path="skills/prices/parse.py"):
    return {"path": path, "find": find, "replace": replace}


FIX = edit('reply["prices"]', 'reply["data"]["quotes"]')


def patch(*edits, **more):
    said = {
        "diagnosis": "The API moved its list from prices to data.quotes.",
        "summary": "Read prices from data.quotes",
        "risk": "The old shape is no longer read.",
    }
    return {"edits": list(edits), **said, **more}


def grade(score, reason="Every coin has a price.", flags=()):
    return {"score": score, "reason": reason, "flags": list(flags)}


def verdict(found="sound", reason="It changes only how the list is read."):
    return {"verdict": found, "reason": reason}


def completion(content, finish="stop", **message):
    text = content if isinstance(content, str | None) else json.dumps(content)
    return {"choices": [{"finish_reason": finish, "message": {"content": text, **message}}]}


class ChatModel:
    """An OpenAI-compatible handler. Each purpose has a list of answers; the last one repeats.

    An answer may be a function of the request's material.
    """

    def __init__(self, **answers):
        self.answers, self.asked = answers, []

    def __call__(self, request):
        assert request.path == "/v1/chat/completions"
        purpose = request.json["response_format"]["json_schema"]["name"]
        self.asked.append((purpose, request.json["messages"][-1]["content"]))
        waiting = self.answers[purpose]
        answer = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        answer = answer(self.asked[-1][1]) if callable(answer) else answer
        return answer if isinstance(answer, Response) else completion(answer)

    def material(self, purpose):
        return [text for asked_for, text in self.asked if asked_for == purpose]


class GitHubStandIn:
    """The pull request calls of GitHub's REST API, over a bare repository."""

    def __init__(self, remote):
        self.remote, self.pulls, self.refusal = remote, [], None

    def __call__(self, request):
        assert request.headers["Authorization"] == "Bearer token-for-tests"
        assert request.method in ("GET", "POST"), "nothing may merge or edit a pull request"
        if self.refusal:
            return self.refusal
        path = request.path.removeprefix("/repos/acme/fleet/pulls")
        if request.method == "POST":
            return self._open(request.json)
        if path:
            return self.pulls[int(path[1:]) - 1]
        return [p for p in self.pulls if f"acme:{p['head']['ref']}" == request.query["head"]]

    def _open(self, wanted):
        git(self.remote, "rev-parse", "--verify", f"refs/heads/{wanted['head']}")
        if any(p["head"]["ref"] == wanted["head"] and p["state"] == "open" for p in self.pulls):
            return Response(422, {"errors": [{"message": "A pull request already exists"}]})
        number = len(self.pulls) + 1
        url = f"https://github.example/acme/fleet/pull/{number}"
        state = {"number": number, "html_url": url, "state": "open", "merged_at": None}
        self.pulls.append({**wanted, **state, "head": {"ref": wanted["head"]}})
        return Response(201, self.pulls[-1])

    def merge(self, number, at):
        pull = self.pulls[number - 1]
        git(self.remote, "update-ref", "refs/heads/main", pull["head"]["ref"])
        git(self.remote, "branch", "-D", pull["head"]["ref"])
        pull |= {"state": "closed", "merged_at": iso(at), "closed_at": iso(at)}

    def close(self, number, at):
        self.pulls[number - 1] |= {"state": "closed", "closed_at": iso(at)}


class SmallFleet:
    """A run log and skills in one repository. `now` moves on with each run."""

    def __init__(self, root, files=None):
        self.root, self.now, self.options = Path(root), START, []
        self.root.mkdir()
        git(self.root, "init", "-q", "-b", "main")
        self.write("runs.jsonl", "")
        self.write(".gitignore", "runs.jsonl\n")
        usual = {"skills/prices/SKILL.md": SKILL, "skills/prices/parse.py": PARSER}
        self.commit({**usual, **(files or {})}, "Add the skills")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(text.encode())

    def read(self, path):
        return (self.root / path).read_text()

    def commit(self, files, subject):
        for path, text in files.items():
            self.write(path, text)
        git(self.root, "add", ".gitignore", *files)
        git(self.root, "commit", "-qm", subject, at=self.now)

    def add_remote(self):
        remote = self.root.with_name("remote.git")
        git(self.root.parent, "init", "-q", "--bare", "-b", "main", remote)
        git(self.root, "remote", "add", "origin", remote)
        git(self.root, "push", "-qu", "origin", "main")
        return remote

    def ran(self, skill="prices", error="", after=DAY, **more):
        self.now += after
        row = {"skill": skill, "ts": iso(self.now), "status": "failed" if error else "success"}
        with (self.root / "runs.jsonl").open("a") as log:
            log.write(json.dumps({**row, "error": error, **more}) + "\n")

    def break_down(self, error=KEY_ERROR, skills=("prices",), failures=3):
        """A success, then failures an hour apart, then the heartbeat."""
        for skill in skills:
            self.ran(skill, after=HOUR)
        self.write("memory/responses/prices.json", json.dumps(NEW_SHAPE))
        for _ in range(failures):
            for skill in skills:
                self.ran(skill, error, after=HOUR)
        self.command("check", "--record")

    def command(self, name, *arguments, **options):
        extra = self.options if name in ("score", "evals", "repair") else []
        return run(name, self.root, *extra, *arguments, "--at", iso(self.now), **options)

    def json(self, name, *arguments, **options):
        return json.loads(self.command(name, *arguments, "--format", "json", **options).stdout)

    def repair(self, *arguments, code=0):
        return self.json("repair", *arguments, code=code)["repairs"]

    def score(self, text, *arguments, skill="prices", code=0):
        result = self.json("score", skill, "--output", "-", *arguments, stdin=text, code=code)
        return result["scores"][0]

    def issue(self, number=1):
        return read_issues(self.root / "memory" / "issues")[number - 1]

    def branches(self):
        return git(self.root, "branch", "--format=%(refname:short)").split()
