"""Running git so that a repository's own configuration cannot start a program while we read."""

import os
import subprocess
from pathlib import Path

from twogate.base import limits
from twogate.base.errors import SourceError
from twogate.base.secrets import mask
from twogate.base.text import one_line

_INERT_CONFIG = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "log.showSignature=false")
_SHOWS_DIFFS = ("log", "show", "diff")
# Set when we run inside a git hook; they would point every command at that repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git_command(repository: Path, verb: str, *arguments: str) -> list[str]:
    config = [word for setting in _INERT_CONFIG for word in ("-c", setting)]
    inert = ["--no-ext-diff", "--no-textconv", "--no-color"] if verb in _SHOWS_DIFFS else []
    return ["git", "-C", str(repository), "--no-pager", *config, verb, *inert, *arguments]


def git_environment(network: bool = False) -> dict[str, str]:
    """The environment to run git in. Without `network`, not even a partial clone may fetch."""
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    offline = {} if network else {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
    return {**kept, **offline, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def git(
    repository: Path,
    verb: str,
    *arguments: str,
    stdin: str = "",
    network: bool = False,
    timeout_s: float = 300,
) -> str:
    """The command's output. Raises SourceError, with git's own complaint, when it fails."""
    try:
        done = subprocess.run(
            git_command(repository, verb, *arguments),
            input=stdin.encode(),
            capture_output=True,
            timeout=timeout_s,
            env=git_environment(network),
        )
    except OSError:
        raise SourceError("git could not be started", "Install git.") from None
    except subprocess.TimeoutExpired:
        raise SourceError(f"git {verb} took over {timeout_s:g} s", "Run again.") from None
    if len(done.stdout) > limits.GIT_OUTPUT_BYTES:
        most = limits.GIT_OUTPUT_BYTES // limits.MIB
        raise SourceError(f"git {verb} printed over the limit of {most} MiB", "Ask for less.")
    if done.returncode:
        said = one_line(mask(done.stderr.decode(errors="replace")), 300)
        raise SourceError(f"git {verb} failed: {said}")
    return done.stdout.decode(errors="replace")


def top_level(folder: Path) -> Path | None:
    """The root of the repository that holds `folder`, if there is one."""
    if not any((parent / ".git").exists() for parent in (folder, *folder.resolve().parents)):
        return None
    try:
        return Path(git(folder, "rev-parse", "--show-toplevel").strip())
    except SourceError:
        return None
