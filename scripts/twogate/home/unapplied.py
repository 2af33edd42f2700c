"""What a person wrote in a home that has no effect, so that `check` and `doctor` can say so."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from twogate.base import limits
from twogate.base.errors import InputError, did_you_mean
from twogate.base.reading import shown, text_or_empty
from twogate.base.text import first_few
from twogate.home.baselines.reading import BaselinesFile, Naming
from twogate.home.files import HomeFiles
from twogate.home.locate import Home
from twogate.home.targets import Target, named
from twogate.model.rules import is_glob, metric_of, names_any, names_subject, without_measure

_THRESHOLD_ROW = re.compile(
    r"(?m)^\|(?: *+[^|\s]++ *+\|){2}[ `\\]*+(?:\w++ ?)?[<>≥≤=]=? ?[-$\d.].*"
)
_MATCH_LINE = re.compile(r"(?im)^[-*+] [*_]*+match[*_]*+:[^/\n]*+/.*")
_SOURCE_TABLE = re.compile(r"(?m)^\[source\]\s*$")
_FENCE = re.compile(r"(?ms)^(```|~~~).*?(?:^\1|\Z)")


def home_notes(home: Home, files: HomeFiles) -> list[str]:
    """Notes on what has no effect, and concerns no one healthcheck."""
    return [*files.baselines.warnings, *files.chronic.warnings, *_misfiled(home, files)] + [
        f"{shown(rival)} is a second home, and what is written there is not applied. "
        f"Move it to {shown(home.root)}, or choose one with --home."
        for rival in home.rivals
    ]


def unapplied_notes(
    target: Target, files: HomeFiles, subjects: Collection[str], at: float
) -> list[str]:
    """A check's notes on the rules that match nothing, and look meant for this target."""
    if target.home is None:
        return []
    notes = home_notes(target.home, files)
    if not target.is_path:
        path = target.home.healthcheck(target.healthcheck.name)
        notes += _rules_in(path, _text(path), files)
        notes += _no_longer_watched(target, files.baselines)
    for row, problem in _unmatched(target.home, files, tuple(target.home.names()), at):
        fits = _is_named(row.subject, subjects)
        if names_any(row.healthcheck, target.names):
            is_unknown = row.kind in ("threshold", "pin") and target.is_called(row.healthcheck)
            is_meant = not fits and bool(subjects) and not is_unknown  # which is reported as such
        else:
            is_meant = fits and not target.is_path
        # `accept` wrote its rows, and they outlive their metrics.
        notes += [f"{row.where}: {problem}"] if is_meant and row.kind != "accepted" else []
    return notes


def unmatched_notes(home: Home, files: HomeFiles, at: float) -> list[str]:
    """A note for `doctor` on every rule whose names match nothing."""
    found = _unmatched(home, files, tuple(home.names()), at)
    return [f"{row.where}: {problem}" for row, problem in found]


def _no_longer_watched(target: Target, file: BaselinesFile) -> list[str]:
    declared = {metric_of(metric.name) for metric in target.healthcheck.metrics}
    learned = dict.fromkeys(map(metric_of, file.summary.get(target.name, ())))
    if not declared or not (gone := [name for name in learned if name not in declared]):
        return []
    return [
        f"{target.name} has a baseline for {first_few(gone, 3)}, but no [[metric]], so that is not "
        "checked. A refresh drops it, unless one of its rows is pinned."
    ]


def _misfiled(home: Home, files: HomeFiles) -> list[str]:
    """Notes on rules and healthchecks that stand in a file from which they are not read."""
    notes = []
    for path in sorted([*home.root.glob("[a-z]*.md"), *home.baselines.parent.glob("[!._]*")]):
        text = "" if path == home.baselines else _text(path)
        notes += _rules_in(path, text, files)
        if _SOURCE_TABLE.search(text) and path.stem not in home.names():
            problem = f"the healthcheck in {shown(path)} is not checked."
            notes.append(f"{problem} Move it to healthchecks/.")
    return notes


def _rules_in(path: Path, text: str, files: HomeFiles) -> list[str]:
    """A note for the thresholds, and one for the chronic entries, that only this file has."""
    found = (
        ("thresholds", _THRESHOLD_ROW.findall(text), files.baselines.document),
        ("chronic entries", _MATCH_LINE.findall(_FENCE.sub("", text)), files.chronic.document),
    )
    return [
        f"the {what} in {shown(path)} are not applied. Move them to {own.name}."
        for what, lines, own in found
        if any(line.strip() not in own.text for line in lines)
    ]


def _text(path: Path) -> str:
    with suppress(InputError):  # it is no file of ours, so it may be anything
        return text_or_empty(path, limits.STATE_FILE_BYTES)
    return ""


@lru_cache(maxsize=1)  # the same for each of a command's targets
def _unmatched(
    home: Home, files: HomeFiles, names: tuple[str, ...], at: float
) -> list[tuple[Naming, str]]:
    entries = [entry for entry in files.chronic.entries if entry.state(at) == "active"]
    muting = [Naming(entry.healthcheck, entry.subject, entry.where, "chronic") for entry in entries]
    return list(_problems(home, files.baselines, files.baselines.named + muting, names))


def _problems(
    home: Home, file: BaselinesFile, rows: Sequence[Naming], names: Sequence[str]
) -> Iterator[tuple[Naming, str]]:
    """Each rule that matches nothing, and why. Subjects are known only after a refresh."""
    by_lower_case = {name.lower(): name for name in names}
    for row in rows:
        pattern, _, env = row.healthcheck.partition("@")
        matched = [by_lower_case[pattern.lower()]] if pattern.lower() in by_lower_case else []
        if is_glob(pattern):
            matched = [name for name in names if names_any(pattern, [name])]
        learned = [file.summary.get(n, ()) for name in matched for n in (name, f"{name}@{env}")]
        if names and not matched:
            problem = f"no healthcheck matches '{pattern}', so this applies only to a path."
            yield row, f"{problem} {did_you_mean(pattern, names)}"
        elif (
            matched
            and env
            and not is_glob(env)
            and not any(_has_env(home, n, env) for n in matched)
        ):
            yield row, f"'{pattern}' has no environment '{env}', so this is not applied."
        elif any(learned) and not any(_is_named(row.subject, subjects) for subjects in learned):
            known = _with_skills([subject for subjects in learned for subject in subjects])
            problem = f"nothing that is watched matches '{row.healthcheck} / {row.subject}'."
            yield row, f"{problem} {did_you_mean(row.subject, known)}"


def _is_named(pattern: str, subjects: Collection[str]) -> bool:
    patterns = {pattern, without_measure(pattern)}
    return any(names_subject(each, name) for name in _with_skills(subjects) for each in patterns)


def _with_skills(subjects: Collection[str]) -> set[str]:
    return {*subjects, *map(without_measure, subjects)}


def _has_env(home: Home, name: str, env: str) -> bool:
    with suppress(InputError):
        return bool(named(home, name, env))
    return False
