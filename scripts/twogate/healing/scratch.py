"""A throwaway copy of the repository, in which a skill or its test is run.

A model wrote some of what runs. So the copy has no `.git` and no `.env` files, the home folder is
empty, and the environment holds only what is listed here and what the operator allowed.
"""

import os
import re
import shutil
import signal
import socketserver
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from twogate.base.programs import Ran, run_program
from twogate.sources.agent_work import last_words

RESPONSE = "{response}"
_SET_CHILD_SUBREAPER = 36  # for prctl(2)

_PASSED_ON = ("PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT", "LD_LIBRARY_PATH")
_NOT_COPIED = (".git", ".env", ".env.*", ".envrc", "evals.json")  # the last has the answers
_MODEL_HOSTS = (
    *("anthropic.com", "claude.ai", "claude.com", "openai.com", "chatgpt.com"),
    *("amazonaws.com", "aiplatform.googleapis.com", "oauth2.googleapis.com"),
)
# aeon's skills deliver their result through these. In a copy they save the message instead.
_NOTIFIERS = ("notify", "scripts/notify.sh")
_SAVE_MESSAGE = """#!/bin/sh
while [ $# -gt 0 ]; do
  case $1 in
    -f|--file) cat "$2"; shift ;;
    --title|--severity|--link|--mute-key) shift ;;
    *) printf '%s\\n' "$1" ;;
  esac
  [ $# -gt 0 ] && shift
done >> "$HOME/notified"
exit 0
"""


@dataclass(frozen=True)
class ScratchCopy:
    home: Path
    root: Path
    response_file: Path
    variables: dict[str, str] = field(default_factory=dict)  # besides those that every run gets

    def run(self, command: Sequence[str], folder: str, timeout_s: float, stdin: bytes) -> Ran:
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= self.variables
        environment |= {"HOME": str(self.home), "TMPDIR": str(self.home), "TWOGATE_NO_NOTIFY": "1"}
        environment["TWOGATE_RESPONSE"] = str(self.response_file)
        words = [word.replace(RESPONSE, str(self.response_file)) for word in command]
        with _no_survivors():
            ran = run_program(
                words, self.root / folder, stdin, timeout_s, environment, stop_children=True
            )
        return replace(ran, stderr=ran.stderr.replace(f"{self.root}/", ""))

    def replace_notifiers(self, folder: str) -> None:
        for file in (self.root / folder / notifier for notifier in _NOTIFIERS):
            inside = file.parent.resolve().is_relative_to(self.root) and not file.is_dir()
            if inside and (file.name == "notify" or file.exists()):
                file.unlink(missing_ok=True)  # it may be a link to the real one
                file.write_text(_SAVE_MESSAGE)
                file.chmod(0o755)

    def install(self, folder: str) -> None:
        """Show a skill to Claude Code and Codex, if it is not where they look by themselves."""
        for place in (".claude/skills/", ".agents/skills/"):
            if place not in folder:
                (self.home / place).mkdir(parents=True)
                (self.home / place / Path(folder).name).symlink_to(self.root / folder)

    def file_times(self) -> dict[Path, int]:
        files = (file for file in self.root.rglob("*") if file.is_file() and not file.is_symlink())
        return {file: file.stat().st_mtime_ns for file in sorted(files)}

    @contextmanager
    def network_down(self) -> Iterator[set[str]]:
        """Answer 503 for every host but a model's, as a proxy. Yields the hosts that were tried."""
        tried: set[str] = set()

        class Refusal(socketserver.StreamRequestHandler):
            timeout = 5

            def handle(self) -> None:
                with suppress(OSError):
                    request = self.request.recv(65536).decode(errors="replace")
                    tried.update(re.findall(r"^\w+ (?:\w+://)?([\w.-]+)", request))
                    self.wfile.write(b"HTTP/1.0 503 Service Unavailable\r\n\r\n")

        urls = (url for name, url in self.variables.items() if name.endswith("BASE_URL"))
        direct = ",".join([*_MODEL_HOSTS, *(urlsplit(url).netloc for url in urls)])
        with socketserver.TCPServer(("127.0.0.1", 0), Refusal) as server:
            proxy = f"http://127.0.0.1:{server.server_address[1]}"
            settings = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct}
            self.variables.update(settings | {name.upper(): to for name, to in settings.items()})
            self.variables["NODE_USE_ENV_PROXY"] = "1"
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield tried
            finally:
                server.shutdown()


@contextmanager
def scratch_copy(
    source: Path, files: Mapping[str, str], response: bytes, name: str, path: str
) -> Iterator[ScratchCopy]:
    """Yields a copy of `source` with `files` written over it.

    The saved response is called `name` beside it, and is also at `path` inside, if that is given.
    """
    with tempfile.TemporaryDirectory(prefix="twogate-trial-", ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        root = home / "repository"
        shutil.copytree(source, root, symlinks=True, ignore=shutil.ignore_patterns(*_NOT_COPIED))
        write_files(root, files)
        (home / name).write_bytes(response)
        if path and is_plain_path(root, path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(response)
        yield ScratchCopy(home, root, home / name)


def is_plain_path(root: Path, path: str) -> bool:
    """Whether no part of it is a symbolic link, and it is a file or could become one."""
    full = root / path
    parents = [root / parent for parent in Path(path).parents]
    if any(part.is_symlink() for part in (full, *parents)) or full.is_dir():
        return False
    # A submodule is an empty folder here, and belongs to another repository.
    return not any(p.is_file() or (p.is_dir() and not any(p.iterdir())) for p in parents)


def write_files(root: Path, files: Mapping[str, str]) -> None:
    """Write into a scratch copy or a temporary worktree, and never anywhere else."""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def how_it_failed(ran: Ran) -> str:
    """Words that complete "the program ...", with the last that it printed."""
    return ": ".join(filter(None, (ran.failure, last_words(ran.stderr.strip() or ran.stdout))))


@contextmanager
def _no_survivors() -> Iterator[None]:
    """On leaving, kill every process that was started inside, even one that became a daemon.

    Only Linux can do this: it hands us each orphan. Being told to stop counts as leaving.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        if sys.platform == "linux":
            import ctypes

            prctl = ctypes.CDLL(None).prctl
            prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            stack.callback(prctl, _SET_CHILD_SUBREAPER, 0, 0, 0, 0)
            stack.callback(_kill_children, _children())
        yield


def _kill_children(spared: set[int]) -> None:
    while children := _children() - spared:  # a dead child's own children become ours
        for child in children:
            try:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            except OSError:
                spared.add(child)


def _children() -> set[int]:
    children = set()
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, IndexError):  # it has just ended
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children |= {int(name)} if int(parent) == os.getpid() else set()
    return children
