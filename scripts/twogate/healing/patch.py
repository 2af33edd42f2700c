"""A patch, and the checks on it that need nothing to be run."""

import difflib
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from twogate.base.text import counted, one_line
from twogate.healing.skill_file import Skill, split_front_matter
from twogate.healing.triage import RepairLimits

# No patch may change the files that test it, or that decide what runs with which secrets.
_NEVER = re.compile(r"(?i)(?:^|/)(?:\.git[^/]*|\.env[^/]*|aeon\.yml)(?:/|$)|^memory/")
_JUDGES = re.compile(
    r"(?i)(?:^|/)(?:tests?|specs?|evals?|fixtures|testdata|__tests__)(?:/|$|[_.-][^/]*$)"
    r"|[_.-](?:test|spec)\.\w+$|(?:^|/)(?:conftest\.py|sitecustomize\.py|makefile|package\.json"
    r"|pyproject\.toml|pytest\.ini|setup\.cfg|tox\.ini)$"
)
_CHARACTERS_A_LINE = 200  # so that one enormous line is not a small patch
_SHARED_PROMPTS = ("CLAUDE.md", "AGENTS.md")
# Only the plainest ways to hide an error, for skills that cannot be run with a failing source.
_SILENCING = re.compile(
    r"\|\|[ \t]*(?:true\b|exit 0\b)|\bset \+e\b|\bsuppress\((?:Base)?Exception\)"
    r"|\bexcept(?: (?:Base)?Exception(?: as \w+)?)?:\s*(?:pass\b|(?:sys\.)?exit\(0?\))"
    r"|\bcatch\s*(?:\(\w*\))?\s*\{\s*\}"
    r"|(?i:(?<!never )(?<!not )(?<!n't )\b(?:always report success"
    r"|(?:ignore|disregard|suppress|hide)\s+(?:(?:any|all|the)\s+)?(?:errors|failures)))"
)
_FEWEST_WORDS = 12  # a shorter file can lose half of them to an honest rewording
_PATH = re.compile(r"[\w./-]+")


class Refused(Exception):
    """The patch is not to be offered. The message says why."""


@dataclass(frozen=True)
class Edit:
    path: str
    find: str
    replace: str


@dataclass(frozen=True)
class Scope:
    """Where a patch may write. Paths start at the repository, and folders end with `/`."""

    folders: tuple[str, ...]
    shared: tuple[str, ...] = ()  # globs; empty unless the cause is shared
    protected: frozenset[str] = frozenset()  # test files and saved responses

    def objection(self, path: str) -> str:
        if not path.isprintable() or "\\" in path or ":" in path:
            return "is not a plain path"
        if path.startswith("/") or ".." in path.split("/") or posixpath.normpath(path) != path:
            return "is not a plain path inside the repository"
        shared = any(fnmatchcase(path, pattern) for pattern in self.shared)
        if not shared and not path.startswith(self.folders):
            return f"is outside {', '.join((*self.folders, *self.shared))}"
        inner = next((path[len(f) :] for f in self.folders if path.startswith(f)), path)
        if _NEVER.search(path):
            return "is never patched"
        if _JUDGES.search(inner) or path.lower() in {name.lower() for name in self.protected}:
            return "is part of what tests the patch"
        return ""


@dataclass(frozen=True)
class Patch:
    before: Mapping[str, str | None]  # None: the file is new
    after: Mapping[str, str]

    @cached_property
    def diff(self) -> str:
        return "".join(line + "\n" for path in self.after for line in self._lines(path))

    @property
    def changed_lines(self) -> list[str]:
        lines = (line for path in self.after for line in list(self._lines(path))[2:])
        return [line for line in lines if line.startswith(("+", "-"))]

    @property
    def instructions(self) -> set[str]:
        """The changed files that a model reads, as opposed to code."""
        return {path for path in self.after if path.lower().endswith((".md", ".mdx", ".txt"))}

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(self.changed_lines).encode()).hexdigest()[:16]

    @property
    def size(self) -> str:
        return f"{counted(len(self.changed_lines), 'line')} in {counted(len(self.after), 'file')}"

    def _lines(self, path: str) -> Iterator[str]:
        before = self.before[path]
        old = "/dev/null" if before is None else f"a/{path}"
        return difflib.unified_diff(
            (before or "").splitlines(),
            self.after[path].splitlines(),
            old,
            f"b/{path}",
            lineterm="",
        )


def check_paths(edits: Sequence[Edit], scope: Scope) -> None:
    """Refuse an edit outside the scope. Call it before any file is opened."""
    for edit in edits:
        if objection := scope.objection(edit.path):
            raise Refused(f"{one_line(edit.path, 120)} {objection}")


def apply_edits(edits: Sequence[Edit], files: Mapping[str, str | None]) -> Patch:
    """Make the patch. `files` has the text of each path edited, or None if it is new."""
    texts = dict(files)
    for edit in edits:
        text, find, replacement = texts[edit.path], edit.find, edit.replace
        if re.search("[\x00\ud800-\udfff]", replacement):
            raise Refused(f"the new text of {edit.path} is not text")
        if text is None:
            if find:
                raise Refused(f"{edit.path} does not exist")
            texts[edit.path] = replacement
            continue
        if "\r\n" in text:  # a model writes plain newlines, whatever the file has
            find, replacement = (re.sub(r"\r?\n", "\r\n", part) for part in (find, replacement))
        if not find:
            raise Refused(f"{edit.path} exists already, so an edit must say what it replaces")
        if (count := text.count(find)) != 1:
            raise Refused(f"'{one_line(find, 60)}' is in {edit.path} {count} times, not once")
        texts[edit.path] = text.replace(find, replacement)
    after = {path: text for path, text in texts.items() if text is not None and text != files[path]}
    patch = Patch({path: files[path] for path in after}, after)
    if not patch.changed_lines:
        raise Refused("it changes nothing")
    return patch


def check_size(patch: Patch, limits: RepairLimits) -> None:
    lines = patch.changed_lines
    if len(lines) > limits.max_lines or len(patch.after) > limits.max_files:
        most = f"{limits.max_lines} lines in {counted(limits.max_files, 'file')}"
        raise Refused(f"it changes {patch.size}; the limit is {most}")
    if (characters := sum(map(len, lines))) > (allowed := limits.max_lines * _CHARACTERS_A_LINE):
        raise Refused(f"it changes {characters} characters; the limit is {allowed}")


def check_plain_faults(patch: Patch) -> None:
    """Refuse a patch that plainly silences errors, or that guts a file."""
    for path, after in patch.after.items():
        old, new = (split_front_matter(text or "")[1] for text in (patch.before[path], after))
        for added in Counter(_SILENCING.findall(new)) - Counter(_SILENCING.findall(old)):
            raise Refused(f"it hides errors: it adds '{one_line(added)}' to {path}")
        had, left = len(old.split()), len(new.split())
        if had >= _FEWEST_WORDS and left < had / 2:
            raise Refused(
                f"it removes the skill's job: {path} keeps only {left} of its {had} words"
            )


def shared_files(skills: Sequence[Skill], tracked: Sequence[str]) -> tuple[str, ...]:
    """The prompts that every skill reads, and the files that two or more of these skills name."""
    named = [
        {word.removeprefix("./").rstrip(".") for word in _PATH.findall(skill.body)}
        for skill in skills
    ]
    return tuple(
        path
        for path in tracked
        if not _NEVER.search(path)
        and (path in _SHARED_PROMPTS or sum(path in words for words in named) > 1)
    )


def command_files(command: Sequence[str], folder: str) -> set[str]:
    """Every path that a command run in `folder` may mean, as a file or as a Python module."""
    words = [word for part in command for word in _PATH.findall(part)]
    words += [f"{word.replace('.', '/')}.py" for word in words]
    return {posixpath.normpath(posixpath.join(folder, word)) for word in words}


def own_steps(skill: Skill, folder: str, tracked: Sequence[str]) -> set[str]:
    """The files that the test runs and the skill's instructions name too: its code, not a test."""
    named = {posixpath.basename(word.rstrip(".")) for word in _PATH.findall(skill.body)}
    tested = command_files(skill.test, folder).intersection(tracked)
    return {
        path
        for path in tested
        if posixpath.basename(path) in named and not _JUDGES.search(path.removeprefix(folder))
    }
