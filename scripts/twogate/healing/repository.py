"""The git repository that holds the skills. Nothing here touches the operator's files or index."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from twogate.base.errors import InputError, SourceError
from twogate.base.git import git, top_level
from twogate.base.reading import shown
from twogate.base.times import iso

_TRAILER = "Twogate-Repair"  # names the branch in its commit, and survives most squashes
_ON_GITHUB = re.compile(r"(?:^|[@/])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
_IDENTITY = "twogate <twogate@localhost>"


@dataclass(frozen=True)
class Commit:
    id: str
    ts: float
    subject: str
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Repository:
    root: Path
    remote: str  # empty when there is none
    base: str

    @classmethod
    def around(cls, folder: Path | None, remote: str = "", base: str = "") -> "Repository | None":
        """The repository that holds the folder, or None."""
        if folder is None or (root := top_level(folder)) is None:
            return None
        remotes = git(root, "remote").split()
        if remote and remote not in remotes:
            raise InputError(f"the repository has no remote '{remote}'", "Fix it under [repair].")
        remote = remote or ("origin" if "origin" in remotes else next(iter(remotes), ""))
        return cls(root, remote, base or _default_branch(root, remote))

    @property
    def github_name(self) -> str:
        url = _optional(self.root, "config", f"remote.{self.remote}.url")
        return found[1] if (found := _ON_GITHUB.search(url)) else ""

    def relative(self, path: Path) -> str:
        if not path.is_relative_to(self.root):
            remedy = "Name the folder that holds it with --skills."
            raise InputError(f"is outside the repository {shown(self.root)}", remedy, shown(path))
        return path.relative_to(self.root).as_posix()

    def fetch(self, branch: str) -> bool:
        """Fetch a branch, and say whether the remote has it. Raises SourceError."""
        ref = f"refs/heads/{branch}"
        if not self.remote or not git(self.root, "ls-remote", self.remote, ref, network=True):
            return False
        tracking = f"+{ref}:refs/remotes/{self.remote}/{branch}"
        git(self.root, "fetch", "--quiet", "--no-tags", self.remote, tracking, network=True)
        return True

    def push(self, branch: str, commit: str) -> None:
        """Push a commit to a new branch, without force."""
        git(
            self.root, "push", "--quiet", self.remote, f"{commit}:refs/heads/{branch}", network=True
        )

    def local_tip(self, branch: str) -> str:
        return _optional(self.root, "rev-parse", "--verify", f"refs/heads/{branch}")

    def remote_tip(self, branch: str) -> str:
        """The remote branch's commit as last fetched or pushed, or ""."""
        return _optional(self.root, "rev-parse", "--verify", f"refs/remotes/{self.remote}/{branch}")

    def start(self) -> str:
        """The commit to build on: the remote's base, which has none of the operator's own work."""
        if commit := self.remote_tip(self.base) or self.local_tip(self.base):
            return commit
        remedy = "Commit the skills, or set 'base' under [repair]."
        raise InputError(f"the repository has no branch '{self.base}'", remedy)

    def tracked(self, commit: str = "HEAD") -> list[str]:
        return git(self.root, "ls-tree", "-rz", "--name-only", commit).split("\0")[:-1]

    def commits(
        self, paths: Sequence[str], after: float | None, until: float, lines: str = ""
    ) -> list[Commit]:
        """The commits that changed these paths, newest first. A merge counts when it was made.

        `lines` narrows them to the commits that changed a line with that text.
        """
        window = [f"--until={iso(until)}", f"--since={iso(after)}" if after else "--max-count=10"]
        options = ["--first-parent", "-m", "--name-only", "-z", "--format=%x01%h%x00%ct%x00%s"]
        options += [f"-G{lines}"] if lines else []
        log = _optional(self.root, "log", *options, *window, "--", *paths) if paths else ""
        entries = (entry.split("\0") for entry in log.split("\x01")[1:])
        return [
            Commit(entry[0], int(entry[1]), entry[2], tuple(f.strip() for f in entry[3:] if f))
            for entry in entries
            if len(entry) > 2 and entry[1].isdigit()
        ]

    @property
    def is_shallow(self) -> bool:
        return _optional(self.root, "rev-parse", "--is-shallow-repository") == "true"

    def merge_time(self, base: str, branch: str, commit: str, noticed_at: float) -> float | None:
        """When the commit reached the base by merge, squash or rebase; None if it has not."""
        for tip in filter(None, (self.remote_tip(base), self.local_tip(base))):
            if _optional(self.root, "merge-base", commit, tip) == commit:
                return self._merge_commit_time(commit, tip) or noticed_at
            marked = ["--cherry-mark", "--left-only", "--format=%m%ct", f"{tip}...{commit}"]
            if copy := re.search(r"=(\d+)", _optional(self.root, "log", *marked)):
                return int(copy[1])
            named = ["-1", f"--grep={_TRAILER}: {branch}$", "--format=%ct", tip]
            if time := _optional(self.root, "log", *named):
                return int(time)
        return None

    @contextmanager
    def worktree(self, commit: str) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(prefix="twogate-repair-")).resolve()
        try:
            git(self.root, "worktree", "add", "--quiet", "--detach", str(folder), commit)
            yield folder
        finally:
            with suppress(SourceError):
                git(self.root, "worktree", "remove", "--force", str(folder))
            shutil.rmtree(folder, ignore_errors=True)

    def commit(
        self, worktree: Path, paths: Sequence[str], title: str, branch: str, at: float
    ) -> str:
        """Commit the paths, and make a new branch there."""
        git(worktree, "add", "--", *(f":(literal){path}" for path in paths))
        tree = git(worktree, "write-tree").strip()
        parent = git(worktree, "rev-parse", "HEAD").strip()
        # Written by hand, since a CI runner has no identity and its configuration is not ours.
        who = _optional(worktree, "var", "GIT_COMMITTER_IDENT") or f"{_IDENTITY} {at:.0f} +0000"
        message = f"{title}\n\n{_TRAILER}: {branch}"
        text = f"tree {tree}\nparent {parent}\nauthor {who}\ncommitter {who}\n\n{message}\n"
        commit = git(worktree, "hash-object", "-t", "commit", "-w", "--stdin", stdin=text).strip()
        git(self.root, "branch", "--no-track", branch, commit)
        return commit

    def diff(self, commit: str, paths: Sequence[str]) -> str:
        """What the commit changed in these paths; "" if this checkout lacks it or its parent."""
        literal = (f":(literal){path}" for path in paths)
        with suppress(SourceError):
            prefixes = ("--src-prefix=a/", "--dst-prefix=b/")
            return git(self.root, "diff", "-U1", *prefixes, f"{commit}^", commit, "--", *literal)
        return ""

    def take_back(self, worktree: Path, diff: str) -> bool:
        """Apply a diff in reverse. False if the lines that it changed have changed again."""
        try:
            git(worktree, "apply", "--reverse", "--whitespace=nowarn", stdin=diff)
        except SourceError:
            return False
        return True

    def _merge_commit_time(self, commit: str, tip: str) -> float | None:
        """When the commit was merged. None after a fast-forward, which leaves no time."""
        span = f"{commit}..{tip}"
        descendants = set(git(self.root, "rev-list", "--ancestry-path", span).split())
        mainline = git(self.root, "log", "--first-parent", "--reverse", "--format=%H %ct %P", span)
        for name, time, *parents in map(str.split, mainline.splitlines()):
            if name in descendants:
                return None if parents[0] == commit else int(time)
        return None


def _default_branch(root: Path, remote: str) -> str:
    if named := _optional(root, "symbolic-ref", "--short", f"refs/remotes/{remote}/HEAD"):
        return named.removeprefix(f"{remote}/")
    usual = (name for name in ("main", "master") if _optional(root, "branch", "--list", name))
    return next(usual, "") or _optional(root, "symbolic-ref", "--short", "HEAD") or "main"


def _optional(root: Path, verb: str, *arguments: str) -> str:
    """git's answer, or "" if it fails, which is how it says "there is none"."""
    try:
        return git(root, verb, *arguments).strip()
    except SourceError:
        return ""
