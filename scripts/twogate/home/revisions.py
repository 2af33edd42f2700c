"""A home's files as another home has them, or as they were at a git revision."""

from functools import cache
from pathlib import Path

from twogate.base.errors import InputError, SourceError
from twogate.base.git import git, top_level
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.chronic import ChronicFile
from twogate.home.files import HomeFiles, read_home_files
from twogate.home.locate import Home, is_home


def other_home_files(against: str, home: Home | None) -> HomeFiles:
    """Reads `against`: another home, a copy of `references/`, or a git revision of this home."""
    folder = Path(against)
    if is_home(folder):
        return read_home_files(Home(folder))
    if folder.name == "references" and is_home(folder.parent):
        return read_home_files(Home(folder.parent))
    remedy = "Name another home's folder, or a git revision such as HEAD."
    if home is None or against.startswith("-") or top_level(home.root) is None:
        raise InputError(f"'{against}' is not a home, and this one is in no git repository", remedy)
    try:
        revision = git(home.root, "rev-parse", "--verify", f"{against}^{{commit}}").strip()
    except SourceError:
        raise InputError(f"'{against}' is neither a home nor a revision", remedy) from None
    return HomeFiles(
        BaselinesFile(
            *_at_revision(home, home.baselines, revision, against),
            cache(
                lambda path: _at_revision(home, home.baselines.parent / path, revision, against)[0]
            ),
        ),
        ChronicFile(*_at_revision(home, home.chronic, revision, against)),
    )


def _at_revision(home: Home, path: Path, revision: str, name: str) -> tuple[str, str]:
    relative = path.relative_to(home.root).as_posix()
    exists = git(home.root, "ls-tree", revision, "--", relative)
    text = git(home.root, "cat-file", "blob", f"{revision}:./{relative}") if exists else ""
    return text.removeprefix("\ufeff"), f"{name}:{relative}"
