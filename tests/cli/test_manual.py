"""The README, SKILL.md and the docs say only what is so."""

import re
import shlex
import subprocess
import sys
import time

import click
import pytest

from examples import demo
from examples.generate import write_fleet, write_service, write_store
from examples.reference import reference
from support import REPOSITORY, program, run, servers
from twogate.base.times import DAY, HOUR, iso
from twogate.cli.group import COMMANDS, twogate

README, SKILL = ((REPOSITORY / name).read_text() for name in ("README.md", "SKILL.md"))
PAGES = [
    *REPOSITORY.glob("*.md"),
    *REPOSITORY.glob("docs/*.md"),
    *REPOSITORY.glob("references/*.md"),
]


def shown_commands(text, *programs):
    """From `sh` blocks and from code in sentences, in order."""
    pieces = re.findall(
        r"```sh\n(.*?)```|```.*?```|`([^`\n]+)`", text.replace("\\\n", ""), re.DOTALL
    )
    lines = [line.strip() for block, span in pieces for line in (block or span).splitlines()]
    return [shlex.split(line, comments=True) for line in lines if line.startswith(programs)]


@pytest.fixture
def bundle(tmp_path):
    """A bundle in the working directory, with data that ends now in the middle of a fault."""
    now = int(time.time()) // 300 * 300
    write_service(tmp_path / "data/web-api.csv", now)
    write_fleet(tmp_path / "data/fleet", now)
    run("init", ".", code=0)
    return now


def make(*arguments):
    """With this environment standing in for the one that it would set up."""
    done = [f"--old-file={sys.prefix}/.has-{extra}" for extra in ("base", "test")]
    command = [program("make"), "-C", REPOSITORY, *arguments, f"VENV={sys.prefix}", *done]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_readme_opens_with_the_two_commands_and_the_demos_real_output(tmp_path):
    assert shown_commands(README, "make ")[:2] == [["make", "demo"], ["make", "test"]]
    output = make("demo", f"DEMO={tmp_path / 'demo'}")
    assert "known chronic" in output
    quoted = re.findall(r"```markdown\n(.*?)```", README, re.DOTALL)
    assert quoted
    assert all(line in output for block in quoted for line in block.splitlines())
    assert "1 passed" in make("test", "TESTS=-q tests/followup/test_news.py -k clean_day")


def test_the_demo_deletes_no_folder_but_its_own(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(SystemExit, match="not empty"):
        demo.main(tmp_path)


def expected_exit(command):
    """The data ends in a fault, so whatever judges it must find something."""
    return 1 if {"check", "release", "scripts/check_health.py"} & set(command[:3]) else 0


def test_every_twogate_command_in_the_readme_runs(bundle):
    commands = shown_commands(README, "twogate ")
    assert len(commands) >= 6
    times = range(bundle - 2 * DAY, bundle, 60)
    counts = {'http_requests_total{job="web",code="200"}': [(t, t - times[0]) for t in times]}
    with servers.prometheus(counts) as server:
        for command in commands:
            arguments = [word.replace("http://localhost:9090", server.url) for word in command[1:]]
            run(*arguments, code=expected_exit(command))


def test_every_command_in_skill_md_runs(bundle, tmp_path):
    run("add", "web-api", "data/web-api.csv", code=0)
    run("refresh", code=0)
    (tmp_path / "aeon.yml").write_text(
        'skills:\n  digest: { enabled: true, schedule: "0 7 * * *" }\n'
    )
    commands = shown_commands(SKILL, "uv run scripts/")
    assert len(commands) >= 15
    for command in commands:
        # The install tests show that `uv run` runs these. Each time must lie in our data.
        arguments = [
            iso(bundle - HOUR) if word.startswith("2026-") else word for word in command[2:]
        ]
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert done.returncode == expected_exit(arguments), (command, done.stderr)
        assert done.stdout
        assert "Traceback" not in done.stderr


def test_the_walk_through_shows_what_its_commands_print(tmp_path):
    text = (REPOSITORY / "docs/tutorial.md").read_text().replace("\\\n", "")
    write_service(tmp_path / "data/web-api.csv", demo.END)
    write_store(tmp_path / "data", demo.END)
    printed, quoted = "", 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            commands = shown_commands(f"```sh\n{block}```", "twogate ")
            results = [run(*command[1:]) for command in commands]
            assert {result.exit_code for result in results[:-1]} <= {0}
            printed = results[-1].stdout
        elif language == "toml":
            with (tmp_path / "healthchecks/store.md").open("a") as healthcheck:
                healthcheck.write(f"\n```toml\n{block}```\n")
        else:
            assert [line for line in block.splitlines() if line not in printed] == []
            quoted += 1
    assert quoted >= 4
    assert "confirmed" in run("incident", "list").stdout


def test_the_command_reference_is_current():
    assert (REPOSITORY / "docs/commands.md").read_text() == reference(), "run `make docs`"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    assert f"twogate {name}" in twogate.get_command(click.Context(twogate), name).help


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page_and_skill_md_names_only_files_that_exist():
    assert {f"docs/{page.name}" for page in REPOSITORY.glob("docs/*.md")} <= set(
        re.findall(r"docs/[\w-]+\.md", README)
    )
    assert all(
        (REPOSITORY / path).exists()
        for path in re.findall(r"(?:docs|references)/[\w-]+\.md", SKILL)
    )


def test_help_lists_every_command_once_under_its_job():
    said = run("--help", code=0).stdout
    assert sorted(re.findall(r"(?m)^  ([a-z][\w-]+)  ", said)) == sorted(COMMANDS)
    assert said.index("Set up:") < said.index("  init") < said.index("Check and investigate:")
