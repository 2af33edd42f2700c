"""Earlier versions of a repository's files, streamed from git."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from twogate.errors import SourceError
from twogate.system import limits
from twogate.system.git import git, git_command, git_environment

_PIPE_BYTES = 1 << 16


@dataclass(frozen=True)
class Version:
    path: str
    committed: float
    blob: str


def versions_of(repository: Path, paths: Sequence[str], main_line: bool = False) -> list[Version]:
    """Oldest first. With `main_line`, a change on a branch dates from its merge."""
    walk = ["--first-parent", "-m"] if main_line else []
    form = ["--format=%ct", "--raw", "--root", "--no-abbrev", "--no-renames", "--no-follow"]
    versions, committed = [], 0.0
    for line in git(repository, "log", *walk, *form, "HEAD", "--", *paths).splitlines():
        if line.startswith(":"):
            change, _, path = line.partition("\t")
            if (blob := change.split()[3]).strip("0"):
                versions.append(Version(path, committed, blob))
        elif line.isdecimal():
            committed = float(line)
    return versions[::-1]


def contents(repository: Path, versions: Sequence[Version]) -> Iterator[tuple[Version, bytes]]:
    """One at a time, as all of them together can come to gigabytes."""
    with tempfile.TemporaryFile() as wanted:
        wanted.write("".join(f"{version.blob}\n" for version in versions).encode())
        wanted.seek(0)
        with subprocess.Popen(
            git_command(repository, "cat-file", "--batch", "--buffer"),
            bufsize=_PIPE_BYTES,
            stdin=wanted,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=git_environment(),
        ) as process:
            assert process.stdout
            for version in versions:
                header = process.stdout.readline().split()
                if len(header) != 3:
                    raise SourceError(f"this clone lacks old versions of {version.path}")
                if int(header[2]) > limits.STATE_FILE_BYTES:
                    raise SourceError(f"an old version of {version.path} is over the size limit")
                yield version, process.stdout.read(int(header[2]) + 1)
