"""Running a program that may hang, flood its output or leave children behind."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import IO

from twogate.base import limits

_LAST_OUTPUT_S = 2.0  # how long its output is waited for once a program has ended


@dataclass(frozen=True)
class Ran:
    """How a program ended. `failure` is "" for exit code 0; else it completes "the program ..."."""

    failure: str
    stdout: str = ""
    stderr: str = ""
    started: bool = True


def run_program(
    words: Sequence[str | bytes],
    folder: Path,
    stdin: bytes,
    timeout_s: float,
    environment: Mapping[str, str] | None = None,
    *,
    stop_children: bool = False,
) -> Ran:
    """Run a program, with no shell.

    Its children are stopped with it when time runs out, and with `stop_children` when it ends.
    """
    try:
        process = subprocess.Popen(
            words,
            bufsize=0,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        return Ran(f"could not be started ({why})", started=False)
    # Pipes need no room on a disk. A child that outlives the program holds them open, so they are
    # read by threads that nothing has to wait for.
    out, err = bytearray(), bytearray()
    pipes = (process.stdout, out), (process.stderr, err)
    readers = [Thread(target=_drain, args=each, daemon=True) for each in pipes]
    for reader in readers:
        reader.start()
    Thread(target=_feed, args=(process.stdin, stdin), daemon=True).start()
    try:
        process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        return Ran(f"did not finish within {timeout_s:g} s")
    finally:
        if process.returncode is None or stop_children:
            _stop(process)
    for reader in readers:
        reader.join(_LAST_OUTPUT_S / len(readers))
    failure = f"exited {process.returncode}" if process.returncode else ""
    return Ran(failure, out.decode(errors="replace"), err.decode(errors="replace"))


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(AttributeError, OSError):  # Windows has no process groups
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _feed(pipe: IO[bytes], content: bytes) -> None:
    with suppress(OSError), pipe:  # a program need not read its input
        while content:
            content = content[pipe.write(content) :]


def _drain(pipe: IO[bytes], kept: bytearray) -> None:
    with pipe:
        while chunk := pipe.read(1 << 16):
            kept += chunk[: limits.STATE_FILE_BYTES - len(kept)]
