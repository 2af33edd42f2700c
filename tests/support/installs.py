"""A used copy of the project, and environments outside the checkout to install it into."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import click
import pytest

from support import REPOSITORY, git
from twogate.base.times import HOUR, iso
from twogate.home import chronic
from twogate.home.baselines import layout as baselines

PRIVATE = "private-" + "to-this-checkout"
FIRST_RELEASE = "379c47f"
DEPENDENCIES = str(Path(click.__file__).parents[1])
_FOLDERS = (".claude-plugin", "docs", "healthchecks", "hooks", "references", "scripts")
_FILES = (".gitignore", "LICENSE", "README.md", "SKILL.md", "action.yml", "pyproject.toml")


def call(*command, code=0, env=None, **options):
    """Run a program with nothing in its environment that points at the checkout."""
    hidden = ("PYTHONPATH", "CLAUDE_PLUGIN_ROOT", "TWOGATE_HOME", "VIRTUAL_ENV")
    kept = {name: value for name, value in os.environ.items() if name not in hidden}
    environment = (
        kept | {"GIT_CONFIG_GLOBAL": os.devnull} | {k: str(v) for k, v in (env or {}).items()}
    )
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, **options
    )
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return done


def commit_all(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Save")


def used_checkout(folder):
    """A repository of the project as shipped, in which someone has since done their monitoring."""
    folder.mkdir()
    for name in _FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in _FILES:
        shutil.copy(REPOSITORY / name, folder)
    for own in folder.glob("healthchecks/[!_]*"):
        own.unlink()
    (folder / "references" / "baselines.md").write_text(baselines.baselines_template())
    (folder / "references" / "known-chronic.md").write_text(chronic.chronic_template())
    git(folder, "init", "--quiet")
    commit_all(folder)
    used = ["references/baselines.md", "references/known-chronic.md", "healthchecks/shop.md"]
    for name in [*used, "memory/runs.jsonl", "scripts/twogate/__pycache__/old.pyc"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(PRIVATE)
    return folder


def released(folder, commit):
    """The project as it was at a release, from this repository's history."""
    packed = subprocess.run(["git", "-C", REPOSITORY, "archive", commit], capture_output=True)
    if packed.returncode:
        pytest.skip("this copy of the project has no git history")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=packed.stdout, check=True)
    return folder


def environment(folder, with_dependencies=True):
    """The Python of a new environment. It borrows our libraries, but not an editable twogate."""
    venv.create(folder, symlinks=True)
    if with_dependencies:
        (packages,) = folder.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(DEPENDENCIES)
    return folder / "bin" / "python"


def install(python, requirement):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache", "--no-config"]
    call(sys.executable, "-m", "uv", "pip", "install", "--python", python, *offline, requirement)


def metrics_file(path, end, spike=False):
    """Three quiet days up to `end`, of which the last hour may be ten times the usual."""
    times = range(int(end) - 72 * HOUR, int(end) + 1, 300)
    values = ((1000 if spike and time > end - HOUR else 100) + time // 300 % 7 for time in times)
    rows = (f"{iso(time)},{value}\n" for time, value in zip(times, values, strict=True))
    Path(path).write_text("timestamp,p99_ms\n" + "".join(rows))
    return path
