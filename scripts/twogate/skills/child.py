"""Running a user's command as if we were not there, while noting how it ends."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

_STDERR_BYTES = 16384
_STDOUT_BYTES = 4 << 20  # an agent prints its result last, with its whole answer in it
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_NOT_FOUND, _CANNOT_RUN, _BY_SIGNAL = 127, 126, 128  # the shell's exit codes
_LAST_OUTPUT_S = 0.25


@dataclass(frozen=True)
class Ending:
    exit_code: int  # as a shell would report it
    duration_s: float
    stderr_tail: str = ""
    signal: str = ""  # the one that killed it, or that we passed on to it
    stdout_tail: str = ""  # empty when it went straight to a terminal


def run_child(command: Sequence[str]) -> Ending:
    """Run the command on our stdin, copying what it prints to our stdout and stderr as it comes."""
    # A command behaves differently on a terminal, so it keeps one unless it is asked for JSON.
    wants_json = any(
        word.endswith(("--json", "=json", "-json")) or word == "json" for word in command
    )
    stdout = None if os.isatty(1) and not wants_json else subprocess.PIPE
    started = time.monotonic()
    try:
        # `close_fds=False` keeps what the caller opened for the command, such as a lock.
        child = subprocess.Popen(
            command, stdout=stdout, stderr=subprocess.PIPE, bufsize=0, close_fds=False
        )
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        said = f"{command[0]}: {'command not found' if missing else error.strerror}"
        print(said, file=sys.stderr)
        return Ending(_NOT_FOUND if missing else _CANNOT_RUN, 0, said)
    assert child.stderr
    errors = _Copier(child.stderr, 2, _STDERR_BYTES)
    output = _Copier(child.stdout, 1, _STDOUT_BYTES) if child.stdout else None
    with _passing_signals(child) as received:
        for copier in filter(None, (output, errors)):
            copier.start()
        code = child.wait()
    duration_s = time.monotonic() - started
    printed, tail = output.finish() if output else "", errors.finish()
    if code < 0:
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return Ending(_BY_SIGNAL - code, duration_s, tail, name, printed)
    return Ending(code, duration_s, tail, received[-1] if received else "", printed)


class _Copier(threading.Thread):
    """Copies a pipe to one of our own descriptors, and keeps the last `kept` bytes."""

    def __init__(self, pipe: IO[bytes], descriptor: int, kept: int) -> None:
        super().__init__(daemon=True)
        self._pipe, self._descriptor, self._kept = pipe, descriptor, kept
        self._tail, self._writing = bytearray(), threading.Lock()

    def run(self) -> None:
        with self._pipe:
            while chunk := self._pipe.read(1 << 16):
                self._tail += chunk
                del self._tail[: -self._kept]
                try:
                    with self._writing:
                        self._write(chunk)
                except OSError:
                    if self._descriptor == 1:  # the command must learn it too, as in `yes | head`
                        return

    def _write(self, chunk: bytes) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self._descriptor, chunk) :]
            except BlockingIOError:  # the caller gave us a pipe that does not wait for its reader
                select.select([], [self._descriptor], [])

    def finish(self) -> str:
        """Wait for a slow reader of our output, but not for a daemon that the command left."""
        for _ in ("the chunk in hand", "what is left in the pipe"):
            self.join(_LAST_OUTPUT_S)
            with self._writing:
                pass
        if self.is_alive():  # without a reader, the daemon's next line would kill it
            with suppress(OSError, ValueError):
                subprocess.Popen(
                    ["cat"], stdin=self._pipe, stdout=self._descriptor, stderr=subprocess.DEVNULL
                )
        text = self._tail.decode(errors="replace")
        # A secret that was cut in half could no longer be recognised and masked.
        return text.partition("\n")[2] if len(self._tail) == self._kept else text


@contextmanager
def _passing_signals(child: subprocess.Popen[bytes]) -> Iterator[list[str]]:
    received: list[str] = []

    def pass_on(number: int, _: object) -> None:
        received.append(signal.Signals(number).name)
        if received[-1] not in _FROM_KEYBOARD or not _has_keyboard():
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # What `nohup` ignores stays ignored.
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_keyboard() -> bool:
    """Whether a terminal sends Ctrl-C to the command itself, so that we must not."""
    if sys.platform == "win32":
        return True
    for descriptor in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
