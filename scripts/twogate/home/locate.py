"""Finding the home: the folder that holds `references/` and `healthchecks/`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import twogate
from twogate.base.errors import InputError
from twogate.base.reading import safe_name, shown, text_or_empty
from twogate.base.secrets import hide_named_in

FLEET_HOME = Path("memory", "twogate")
PACKAGE = Path(twogate.__file__).resolve().parent  # a real folder, also when the code is in a zip
_SKILL_FOLDERS = (".claude/skills", ".agents/skills", "skills")
_MANIFEST = ".twogate-bundle.json"  # `init` leaves one in a bundle
_MARKDOWN = (".md", ".markdown")
# Endings that people give a healthcheck by mistake.
_MISTAKEN = ("", ".txt", ".toml", ".mdx", ".mkd", ".yaml", ".yml")


@dataclass(frozen=True)
class Home:
    root: Path
    # Other homes of the same project in which a person has written rules. Those are not applied.
    rivals: tuple[Path, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        with suppress(OSError):
            folder = self.root / "healthchecks"
            _hide_secrets(folder, folder.stat().st_mtime_ns)

    @property
    def baselines(self) -> Path:
        return self.root / "references" / "baselines.md"

    @property
    def chronic(self) -> Path:
        return self.root / "references" / "known-chronic.md"

    @property
    def memory(self) -> Path:
        return self.root / "memory"

    @property
    def run_log(self) -> Path:
        return self.memory / "runs.jsonl"

    def healthcheck(self, name: str) -> Path:
        """A healthcheck's file. Raises InputError if it is misplaced, or there are two."""
        folder = self.root / "healthchecks"
        usual = f"{safe_name(name, 'healthcheck name')}.md"
        files = self._healthchecks().get(name, [usual])
        if len(files) > 1:
            problem = f"{files[0]} and {files[1]} are both the healthcheck '{name}'"
            raise InputError(problem, "Rename or delete one.", shown(folder))
        if not _is_healthcheck(files[0]):
            remedy = (
                f"Move it to {shown(folder / usual)}, or start its name with _ to leave it out."
            )
            raise InputError("this healthcheck is not checked", remedy, shown(folder / files[0]))
        return folder / files[0]

    def names(self) -> list[str]:
        """The healthchecks' names. A misplaced one is listed too, so that a check reports it."""
        return sorted(self._healthchecks())

    def _healthchecks(self) -> dict[str, list[str]]:
        """The files of each healthcheck, relative to `healthchecks/`."""
        folder = self.root / "healthchecks"
        entries = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208
        listed, doubtful = _sorted_out(tuple(entries))
        misplaced = {
            path.name.partition(".")[0]: [path.relative_to(folder).as_posix()]
            for entry in doubtful
            for path in _misplaced(folder / entry)
        }
        return misplaced | listed


def is_home(folder: Path) -> bool:
    # git keeps no empty folder, so a committed home may come back without `healthchecks/`.
    references = folder / "references"
    return references.is_dir() and (
        (folder / "healthchecks").is_dir() or (references / "known-chronic.md").is_file()
    )


def named_home(option: Path | None) -> Home | None:
    """The home that `--home` or `TWOGATE_HOME` names."""
    named = option or os.environ.get("TWOGATE_HOME")
    if not named:
        return None
    folder = Path(named).expanduser()
    if not is_home(folder) and is_home(folder / FLEET_HOME):
        folder /= FLEET_HOME
    if not is_home(folder):
        problem = "is not a home: it lacks references/ or healthchecks/"
        raise InputError(problem, f"Make it one with: twogate init {shown(folder)}", shown(folder))
    return Home(folder.absolute())


def find_home(option: Path | None) -> Home | None:
    """The named home, else the nearest at or above the working directory, else our bundle."""
    if named := named_home(option):
        return named
    here = Path.cwd()
    for folder in (here, *here.parents):
        if homes := _homes_of(folder, folder == here):
            return _chosen(homes)
    return bundle_home()


def fleet_home(root: Path, option: Path | None) -> Home | None:
    """The one home that every command uses for the fleet in `root`; None if it has none yet."""
    if named := named_home(option):
        return named
    found = find_home(None)
    outside = found and not found.root.is_relative_to(root) and found != bundle_home()
    if outside and not is_home(root / FLEET_HOME):
        return found
    homes = _homes_of(root, True) + ([found] if found and not outside else [])
    home = _chosen(homes) if homes else None
    if home and home == bundle_home() and not _is_in_use(home):
        # A checkout, or a skill kept elsewhere, merely supplies the code.
        return home if home.root.is_relative_to(root) and (home.root / _MANIFEST).exists() else None
    return home


def require_home(option: Path | None) -> Home:
    if home := find_home(option):
        return home
    raise InputError("there is no home here", "Make one with `twogate init`, or pass --home DIR.")


def bundle_home() -> Home | None:
    """The bundle that this code sits in, unless an upgrade would replace it wholesale."""
    root = PACKAGE.parent.parent
    parts = set(root.parts)
    plugin_root = os.environ.get("CLAUDE_PLUGIN_ROOT")
    replaceable = (
        bool(parts & {"site-packages", "dist-packages"})
        or ("plugins" in parts and bool(parts & {"cache", "marketplaces"}))
        or (bool(plugin_root) and root.is_relative_to(Path(plugin_root or "").resolve()))
    )
    ours = PACKAGE.parent.name == "scripts" and is_home(root)
    return Home(root) if ours and not replaceable else None


def _homes_of(folder: Path, is_project: bool) -> list[Home]:
    """The folder itself, its fleet's home and, at the top of a project, its skill bundles."""
    candidates = [folder, folder / FLEET_HOME]
    if is_project or (folder / ".git").exists():
        manifests = (
            m for skills in _SKILL_FOLDERS for m in (folder / skills).glob(f"*/{_MANIFEST}")
        )
        candidates += sorted(manifest.parent for manifest in manifests)
    homes = [Home(candidate) for candidate in candidates if is_home(candidate)]
    # `--record` may have made the fleet's home before a person began to use the bundle's.
    bundle = bundle_home() if Home(folder / FLEET_HOME) in homes else None
    return [*homes, bundle] if bundle else homes


def _chosen(candidates: Iterable[Home]) -> Home:
    """Of one project's homes, the one that a person has written in, else the one in use."""
    homes = list({home.root.resolve(): home for home in candidates}.values())
    if len(homes) == 1:
        return homes[0]
    first, *others = list(filter(_has_rules, homes)) or [
        next(filter(_has_records, homes), homes[0])
    ]
    return Home(first.root, tuple(other.root for other in others))


def _is_in_use(home: Home) -> bool:
    from twogate.home.baselines.layout import baselines_template
    from twogate.home.chronic import chronic_template

    # Files that are as they were shipped need no Markdown parser, which is slow to import.
    if (text_or_empty(home.chronic), text_or_empty(home.baselines)) == (
        chronic_template(),
        baselines_template(),
    ):
        return bool(home.names())
    return _has_rules(home) or _has_records(home)


def _has_rules(home: Home) -> bool:
    """Whether a person has put a healthcheck, a chronic entry, a threshold or a setting in it."""
    from twogate.home.baselines.reading import BaselinesFile
    from twogate.home.chronic import ChronicFile

    try:
        return (
            bool(home.names())
            or any(
                e.status != "proposed" for e in ChronicFile(text_or_empty(home.chronic), "").entries
            )
            or BaselinesFile(text_or_empty(home.baselines), "").has_rules
        )
    except InputError:
        return True  # the command that reads it says what is wrong


def _has_records(home: Home) -> bool:
    from twogate.home.baselines import layout
    from twogate.home.baselines.reading import BaselinesFile

    file = BaselinesFile(text_or_empty(home.baselines), shown(home.baselines))
    return any(file.rows(part) for part in (layout.INCIDENTS, layout.SCORE_REFERENCES))


@lru_cache(maxsize=8)
def _hide_secrets(folder: Path, _changed_at: int) -> None:
    """Hide the variables that any healthcheck names, also from commands that read none of them."""
    for path in folder.glob("[!_.]*"):
        with suppress(InputError):  # the command that reads it says what is wrong
            hide_named_in(text_or_empty(path))


def _is_healthcheck(file: str) -> bool:
    return "/" not in file and file.lower().endswith(_MARKDOWN)


@lru_cache(maxsize=1)  # asked for again with each of a home's healthchecks
def _sorted_out(entries: tuple[str, ...]) -> tuple[dict[str, list[str]], list[str]]:
    """A folder's healthchecks by name, and the entries that need a closer look."""
    listed: dict[str, list[str]] = {}
    doubtful = []
    for entry in sorted(entry for entry in entries if not entry.startswith(("_", "."))):
        if _is_healthcheck(entry):
            listed.setdefault(entry.rpartition(".")[0], []).append(entry)
        elif Path(entry).suffix.lower() in _MISTAKEN:
            doubtful.append(entry)
    return listed, doubtful


def _misplaced(path: Path) -> list[Path]:
    """What has a `[source]` table at this path, or in it unless it is an archive."""
    from twogate.base.markdown import says_retired

    files = [path]
    if path.is_dir():
        inside = () if says_retired(path.name, of_a_group=True) else path.rglob("[!_.]*")
        files = [file for file in inside if file.name.lower().endswith(_MARKDOWN)]
    return [file for file in files if file.is_file() and "[source]" in text_or_empty(file)]
