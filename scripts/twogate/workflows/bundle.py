"""The files that make up a bundle, from wherever this twogate was installed."""

import re
from pathlib import Path

from twogate.documents.manifest import read_manifest
from twogate.errors import InputError
from twogate.system.reading import read_text, shown
from twogate.workflows.home import PACKAGE

# pyproject.toml puts the same files into the wheel. The living files are never among them.
_STATIC = (
    "SKILL.md",
    "references/report-template.md",
    "references/causal-closure.md",
    "references/repair-playbook.md",
    "healthchecks/_*.md",
    "docs/**/*.md",
    "scripts/refresh_baselines.py",
    "scripts/check_health.py",
    "scripts/skill_health.py",
    "scripts/skill_review.py",
    "scripts/run.py",
)
_IN_WHEEL = PACKAGE / "_bundle"
_CODE = "scripts/twogate"
_NAME_LINE = re.compile(r"^name:[^\r\n]*", re.MULTILINE)
_LONGEST_NAME = 64


def origin() -> Path:
    """The wheel's copy of the static files, or else the checkout or bundle that we run from."""
    return _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent.parent


def skill_name(folder: Path) -> str:
    """The Agent Skills spec wants the folder's name, in lower case, digits and single hyphens."""
    words = re.findall(r"[a-z0-9]+", folder.name.lower())
    return "-".join(words)[:_LONGEST_NAME].rstrip("-") or "twogate"


def bundle_files(name: str) -> dict[str, str]:
    """The text of each file by its path in the bundle, for a skill called `name`."""
    root = origin()
    if not (root / "SKILL.md").is_file():
        raise InputError("this twogate lacks its SKILL.md", "Install it again.", shown(root))
    paths = {p.relative_to(root).as_posix(): p for glob in _STATIC for p in root.glob(glob)}
    if laid := read_manifest(root).files:  # a bundle may share its folders with other files
        paths = {relative: path for relative, path in paths.items() if relative in laid}
    for path in PACKAGE.rglob("*"):
        inner = path.relative_to(PACKAGE)
        if path.is_file() and _is_package_file(inner):
            paths[f"{_CODE}/{inner.as_posix()}"] = path
    # Inside the package, because at the top it would read as the licence of the operator's work.
    paths.setdefault(f"{_CODE}/LICENSE", root / "LICENSE")
    files = {relative: read_text(path) for relative, path in sorted(paths.items())}
    written = name if name[0].isalpha() and name not in ("true", "false", "null") else f'"{name}"'
    files["SKILL.md"] = _NAME_LINE.sub(f"name: {written}", files["SKILL.md"], count=1)
    return files | {f"{_CODE}/.gitignore": "__pycache__/\n"}


def _is_package_file(inner: Path) -> bool:
    left_over = inner.name.startswith(".") or re.fullmatch(r"\.(?:pyc|orig|new\d*)", inner.suffix)
    return not left_over and not {"__pycache__", _IN_WHEEL.name} & set(inner.parts)
