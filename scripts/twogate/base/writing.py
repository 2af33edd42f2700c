"""Every write: under a lock, by atomic replace, and never over an edit made meanwhile."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.reading import decode, encoding_of, read_bytes, shown, text_or_empty

LOCK_WAIT_S = 120
EDIT_TRIES = 5
_held = threading.local()


class UnwritableError(InputError):
    """The disk refused: it is full or read-only, or we lack the permission."""


class Writer:
    """Applies edits or, in a dry run, only remembers them so that they can be shown."""

    def __init__(self, dry_run: bool = False) -> None:
        self.dry_run = dry_run
        self._pending: dict[Path, tuple[str, str]] = {}

    def lock(self, folder: Path) -> AbstractContextManager[None]:
        """Hold a folder across several writes that belong together."""
        return nullcontext() if self.dry_run else locked(folder)

    def update(self, path: Path, edit: Callable[[str], str], like: Path | None = None) -> bool:
        """Replace the file's text ("" if absent) with `edit(text)`; say whether it changed.

        `edit` runs again if a person saves the file meanwhile, so it must be repeatable.
        A new file gets the owner and permissions of the file `like`.
        """
        path = path.resolve()  # replacing a symlink would cut it
        if self.dry_run:
            latest = self.read(path)
            before = self._pending[path][0] if path in self._pending else latest
            self._pending[path] = before, edit(latest)
            return self._pending[path][1] != latest
        model = like if like and like.exists() and not path.exists() else path
        new_folder = model != path and not path.parent.exists()
        with locked(path.parent):
            if new_folder:
                _copy_access(model.parent, path.parent)
            for _ in range(EDIT_TRIES):
                raw = _current(path)
                text = decode(raw, shown(path))
                if (edited := edit(text)) == text:
                    return False
                if _replace(path, edited.encode(encoding_of(raw), "replace"), raw, model):
                    return True
        raise InputError("keeps changing", "Finish editing it, then run again.", shown(path))

    def read(self, path: Path) -> str:
        """The file's text ("" if absent), with what a dry run would have done to it."""
        pending = self._pending.get(path.resolve())
        return pending[1] if pending else text_or_empty(path)

    def write(self, path: Path, text: str) -> bool:
        return self.update(path, lambda _: text)

    def replace(self, path: Path, content: bytes, expected: bytes) -> None:
        """Put these very bytes in a file, unless it no longer holds what was `expected`."""
        if not self.dry_run:
            with locked(path.parent):
                _replace(path, content, expected, path)

    def append(self, path: Path, lines: str) -> None:
        """Add whole lines to a log without reading it. A failed write leaves it as it was."""
        if self.dry_run:
            self.update(path, lambda text: text + lines)
            return
        path = path.resolve()
        with locked(path.parent), _explained(path), path.open("a+b", buffering=0) as file:
            file.seek(0)
            if not encoding_of(file.read(4)).startswith("utf-8"):
                self.update(path, lambda text: text.removesuffix("\n") + "\n" + lines)
                return
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            torn = size > 0 and file.read() != b"\n"
            data = (b"\n" if torn else b"") + lines.encode(errors="replace")
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    def diff(self) -> str:
        """What a dry run would have written, as a unified diff."""
        import difflib

        return "".join(
            line + "\n"
            for path, (before, after) in self._pending.items()
            for line in difflib.unified_diff(
                before.splitlines(), after.splitlines(), shown(path), shown(path), lineterm=""
            )
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, making it if need be. A thread may nest these."""
    folder = folder.resolve()
    mine: set[Path] = _held.__dict__.setdefault("folders", set())
    if folder in mine:
        yield
        return
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        release = _acquire(folder)
    mine.add(folder)
    try:
        yield
    finally:
        mine.discard(folder)
        release()


def _acquire(folder: Path) -> Callable[[], None]:
    # Locking the folder itself leaves no file behind in the operator's repository. Windows and
    # some network file systems cannot do that, and get a lock file.
    busy = InputError("another twogate is still writing here", "Run again later.", shown(folder))
    with suppress(ImportError, OSError):
        import fcntl

        descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + LOCK_WAIT_S
        try:
            while time.monotonic() < deadline:
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return lambda: os.close(descriptor)
                time.sleep(0.01)
            raise busy
        except BaseException:
            os.close(descriptor)
            raise
    import filelock

    lock = filelock.FileLock(folder / ".twogate.lock")
    try:
        lock.acquire(timeout=LOCK_WAIT_S)
    except filelock.Timeout:
        raise busy from None
    return lock.release


def _current(path: Path) -> bytes:
    return read_bytes(path) if path.exists() else b""


def _replace(path: Path, content: bytes, expected: bytes, model: Path) -> bool:
    # The name is fixed, so the next write clears away what a killed one left.
    spare = path.with_name(f".{path.name}.twogate-tmp")
    with _explained(path):
        try:
            spare.unlink(missing_ok=True)
            with spare.open("xb") as file:
                if model.exists():
                    _copy_access(model, spare)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if _current(path) != expected:  # editors take no lock
                return False
            spare.replace(path)
            return True
        finally:
            spare.unlink(missing_ok=True)


def _copy_access(path: Path, spare: Path) -> None:
    """Give `spare` the owner and mode of `path`, so that root's crontab does not take it over."""
    owned = path.stat()
    with suppress(OSError, AttributeError):  # only root may, and Windows has no such call
        os.chown(spare, owned.st_uid, owned.st_gid)
    shutil.copymode(path, spare)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot be written ({error.strerror}), and is unchanged"
        remedy = "Free some space or fix the permissions, then run again."
        raise UnwritableError(problem, remedy, shown(path)) from None
