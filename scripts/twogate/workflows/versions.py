"""Another version of the living files, for `backtest --against`."""

from pathlib import Path

from twogate.documents.baselines import BaselinesFile
from twogate.documents.chronic import ChronicFile
from twogate.errors import InputError, SourceError
from twogate.system.git import git, top_level
from twogate.workflows.home import Home, is_home
from twogate.workflows.living import Living, read_living


def other_living(against: str, home: Home | None) -> Living:
    """`against` is another home, a copy of `references/`, or a git revision of this home."""
    folder = Path(against)
    if is_home(folder):
        return read_living(Home(folder))
    if folder.name == "references" and is_home(folder.parent):
        return read_living(Home(folder.parent))
    remedy = "Name another home's folder, or a git revision such as HEAD."
    if home is None or against.startswith("-") or top_level(home.root) is None:
        raise InputError(f"'{against}' is not a home, and this one is in no git repository", remedy)
    try:
        revision = git(home.root, "rev-parse", "--verify", f"{against}^{{commit}}").strip()
    except SourceError:
        raise InputError(f"'{against}' is neither a home nor a revision", remedy) from None
    return Living(
        BaselinesFile(*_at_revision(home, home.baselines, revision, against)),
        ChronicFile(*_at_revision(home, home.chronic, revision, against)),
    )


def _at_revision(home: Home, path: Path, revision: str, name: str) -> tuple[str, str]:
    relative = path.relative_to(home.root).as_posix()
    exists = git(home.root, "ls-tree", revision, "--", relative)
    text = git(home.root, "cat-file", "blob", f"{revision}:./{relative}") if exists else ""
    return text.removeprefix("\ufeff"), f"{name}:{relative}"
