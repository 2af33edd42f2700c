"""Running a program that may hang, flood its output or leave children behind."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from twogate.base import limits


@dataclass(frozen=True)
class Ran:
    """`failure` is empty when the program exited 0; else it completes "the program ..."."""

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
    # Files, not pipes: a child that outlives the program would hold a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                words,
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            return Ran(f"could not be started ({why})", started=False)
        with process:
            try:
                process.communicate(stdin, timeout_s)
            except subprocess.TimeoutExpired:
                return Ran(f"did not finish within {timeout_s:g} s")
            finally:
                if process.returncode is None or stop_children:
                    _stop(process)
        failure = f"exited {process.returncode}" if process.returncode else ""
        return Ran(failure, _text(out), _text(err))


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(AttributeError, OSError):  # Windows has no process groups
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(limits.STATE_FILE_BYTES).decode(errors="replace")
