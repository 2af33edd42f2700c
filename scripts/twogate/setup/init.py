"""Laying down a bundle that runs alone, or upgrading one without losing what a person wrote."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from twogate.base.errors import InputError, NewerFormatError
from twogate.base.reading import read_bytes, read_text, shown
from twogate.base.writing import Writer
from twogate.home import chronic
from twogate.home.baselines import reading
from twogate.home.baselines.layout import baselines_template
from twogate.home.chronic import chronic_template
from twogate.home.locate import Home
from twogate.setup.bundle import (
    CODE,
    NAME,
    Manifest,
    bundle_files,
    digest,
    home_files,
    manifest_text,
    origin,
    read_manifest,
    skill_name,
)


@dataclass
class Plan:
    """What `init` will do to each file. Paths are relative to the bundle."""

    was: str  # the version that was there, or ""
    created: dict[str, bytes] = field(default_factory=dict)
    updated: dict[str, bytes] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # a person's file, and ours beside it or ""
    set_aside: dict[str, str] = field(default_factory=dict)  # edited code, and where it goes
    digests: dict[str, str] = field(default_factory=dict)  # for the new manifest
    notes: list[str] = field(default_factory=list)


def init(folder: Path, writer: Writer, *, with_skill: bool = True) -> Plan:
    """Creates or upgrades a bundle. All is decided first, so a refusal changes nothing."""
    root = folder.expanduser().resolve()
    with writer.lock(root):
        old, home, name = read_manifest(root), Home(root), skill_name(root)
        plan = Plan(old.version, notes=list(_faults_in_living_files(home)))
        if not old.version and _is_checkout(root):
            plan.notes.append(f"{shown(root)} is a clone of twogate; upgrade it with `git pull`")
        elif root == origin():
            plan.notes.append("a bundle cannot upgrade itself; run init from a newer twogate")
        else:
            _plan_files(root, bundle_files(name) if with_skill else home_files(), old, plan)
        if with_skill and name != root.name and root.parent.name == "skills":
            plan.notes.append(
                f"the skill is called '{name}', and an agent expects its folder to have the same "
                f"name. Rename {shown(root)}"
            )
        for path, text in ((home.baselines, baselines_template), (home.chronic, chronic_template)):
            if not path.exists():
                plan.created[path.relative_to(root).as_posix()] = text().encode()
        if not writer.dry_run:
            _apply(root, plan, old, writer)
    return plan


def _plan_files(root: Path, files: dict[str, bytes], old: Manifest, plan: Plan) -> None:
    for relative, content in files.items():
        if _place(root, relative, content, old, plan):
            continue
        plan.digests[relative] = digest(content)
        unseen = old.files.get(relative) != plan.digests[relative]
        if unseen and _is_code(relative, old):
            _set_aside(root, relative, plan)
            plan.updated[relative] = content
            continue
        plan.kept[relative] = ""
        # Ours goes beside theirs when it holds something that they have not seen and dismissed.
        offered = [other for other in old.files if other.startswith(f"{relative}.new")]
        if unseen or any((root / other).exists() for other in offered):
            spares = _numbered(f"{relative}.new")
            plan.kept[relative] = next(s for s in spares if _place(root, s, content, old, plan))
    for relative, ours in old.files.items():
        if relative not in plan.digests and (there := _on_disk(root, relative)):
            if there == ours:
                plan.removed.append(relative)
            elif _is_code(relative, old):
                _set_aside(root, relative, plan)


def _is_code(relative: str, old: Manifest) -> bool:
    """Whether the file is our code, which must be of one version and so cannot stay edited."""
    ours = relative in old.files or relative.startswith(f"{CODE}/")
    return ours and relative.endswith((".py", ".zip"))


def _set_aside(root: Path, relative: str, plan: Plan) -> None:
    spares = _numbered(f"{relative}.yours")
    plan.set_aside[relative] = next(s for s in spares if _on_disk(root, s) is None)


def _numbered(name: str) -> Iterator[str]:
    return (f"{name}{number if number > 1 else ''}" for number in count(1))


def _place(root: Path, relative: str, content: bytes, old: Manifest, plan: Plan) -> bool:
    """Plan to have `content` at `relative`, unless a person's file is there."""
    ours, there = digest(content), _on_disk(root, relative)
    if there is None:
        plan.created[relative] = content
    elif there != ours:
        if there != old.files.get(relative):
            return False
        plan.updated[relative] = content
    plan.digests[relative] = ours
    return True


def _apply(root: Path, plan: Plan, old: Manifest, writer: Writer) -> None:
    for relative, spare in plan.set_aside.items():
        (root / relative).rename(root / spare)
    for relative, content in (plan.created | plan.updated).items():
        path = root / relative
        there = read_bytes(path) if path.exists() else b""
        if not there or digest(there) == old.files.get(relative):  # not edited since the plan
            writer.replace(path, content, expected=there)
        if content.startswith(b"#!"):
            path.chmod(path.stat().st_mode | 0o111)
    for relative in plan.removed:
        (root / relative).unlink()
    (root / "healthchecks").mkdir(exist_ok=True)
    # Last, so that after a crash each file is either as the old manifest says, or already new.
    if plan.digests:
        writer.write(root / NAME, manifest_text(plan.digests))


def _on_disk(root: Path, relative: str) -> str | None:
    """The file's digest; None if there is none, and "" for a link or folder, never ours."""
    path = root / relative
    for parent in path.parents[: relative.count("/")]:
        if (parent.exists() and not parent.is_dir()) or not parent.resolve().is_relative_to(root):
            problem = "is in the way: the bundle needs a folder of its own here"
            raise InputError(problem, "Move it, or choose another folder.", shown(parent))
    if path.is_symlink() or path.is_dir():
        return ""
    return digest(read_bytes(path)) if path.exists() else None


def _is_checkout(root: Path) -> bool:
    return (
        (root / "pyproject.toml").is_file()
        and (root / "scripts/twogate").is_dir()
        and (root / "action.yml").is_file()
    )


def _faults_in_living_files(home: Home) -> Iterator[str]:
    """Yields each mistake in the baselines and chronic files. Raises for a newer format."""
    readers = ((home.baselines, reading.BaselinesFile), (home.chronic, chronic.ChronicFile))
    for path, reader in readers:
        try:
            if path.exists():
                reader(read_text(path), shown(path))
        except NewerFormatError:
            raise
        except InputError as error:
            yield str(error)
