"""Making sure that nothing that a trial starts outlives it."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SET_CHILD_SUBREAPER = 36  # for prctl(2)


@contextmanager
def no_survivors() -> Iterator[None]:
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
