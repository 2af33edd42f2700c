"""The files that make up a bundle, and the manifest by which `init` tells them from a person's."""

import hashlib
import io
import json
import re
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from twogate import __version__
from twogate.base.errors import InputError, NewerFormatError, refuse_newer
from twogate.base.reading import read_bytes, read_json, read_text, shown, typed
from twogate.base.text import suggested
from twogate.home.locate import PACKAGE

NAME = ".twogate-bundle.json"
FORMAT = 1

# All that `init` may ever replace or remove. The manifest is a file that anyone can edit.
_OURS = re.compile(
    r"(?:SKILL\.md|(?:docs|scripts)/(?!.*\.\.)[\w./-]+|healthchecks/_[\w-]+\.md"
    r"|references/(?!baselines\.md|known-chronic\.md)[\w-]+\.md)(?:\.new\d*)?"
)

_SETTINGS = "references/settings.md"
# pyproject.toml puts the same files into the wheel. The living files are never among them.
_STATIC = (
    "SKILL.md",
    "references/report-template.md",
    "references/causal-closure.md",
    "references/repair-playbook.md",
    _SETTINGS,
    "healthchecks/_*.md",
    "docs/**/*.md",
    "scripts/refresh_baselines.py",
    "scripts/check_health.py",
    "scripts/skill_health.py",
    "scripts/skill_review.py",
    "scripts/run.py",
)
_IN_WHEEL = PACKAGE / "_bundle"
CODE = "scripts/twogate"
_ARCHIVE = f"{CODE}/code.zip"
_TEMPLATE = "healthchecks/_template.md"
_NAME_LINE = re.compile(r"^name:[^\r\n]*", re.MULTILINE)
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Manifest:
    version: str = ""  # of the twogate that wrote it; "" when there is none
    files: dict[str, str] = field(default_factory=dict)  # the digest of our version of each


def digest(content: bytes) -> str:
    """A hash of the content that ignores line endings, which git may change on checkout."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:32]


def read_manifest(root: Path) -> Manifest:
    path = root / NAME
    if not path.exists():
        return Manifest()
    remedy = "Restore it from git, or remove it: then no file that differs is replaced."
    document = typed(read_json(path), dict[str, object], shown(path), remedy)
    refuse_newer(document.get("format"), FORMAT, shown(path))
    laid = typed(document, Manifest, shown(path), remedy)
    if _numbers(laid.version) > _numbers(__version__):
        problem = f"this bundle is from a newer twogate than this one, {__version__}"
        raise NewerFormatError(problem, shown(path))
    return Manifest(laid.version, {n: laid.files[n] for n in laid.files if _OURS.fullmatch(n)})


def manifest_text(files: dict[str, str]) -> str:
    document = {"format": FORMAT, "version": __version__, "files": dict(sorted(files.items()))}
    return json.dumps(document, indent=1) + "\n"


def _numbers(version: object) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", str(version))[:3]]


def origin() -> Path:
    """The wheel's copy of the static files, or else the checkout or bundle that we run from."""
    return _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent.parent


def skill_name(folder: Path) -> str:
    """The folder's name in lower case, digits and single hyphens, as Agent Skills requires."""
    words = re.findall(r"[a-z0-9]+", folder.name.lower())
    return "-".join(words)[:_LONGEST_NAME].rstrip("-") or "twogate"


def bundle_files(name: str) -> dict[str, bytes]:
    """Each file by its path in the bundle, for a skill called `name`. The code comes first, so
    that the loader is never there without it."""
    root = origin()
    if not (root / "SKILL.md").is_file():
        raise InputError("this twogate lacks its SKILL.md", "Install it again.", shown(root))
    paths = {p.relative_to(root).as_posix(): p for glob in _STATIC for p in root.glob(glob)}
    if laid := read_manifest(root).files:  # a bundle may share its folders with other files
        paths = {relative: path for relative, path in paths.items() if relative in laid}
    # Beside the code, because at the top it would read as the licence of the operator's work.
    paths[f"{CODE}/LICENSE"] = (PACKAGE if _runs_from_archive() else root) / "LICENSE"
    texts = {relative: read_text(path) for relative, path in sorted(paths.items())}
    written = name if name[0].isalpha() and name not in ("true", "false", "null") else f'"{name}"'
    texts["SKILL.md"] = _NAME_LINE.sub(f"name: {written}", texts["SKILL.md"], count=1)
    texts[f"{CODE}/.gitignore"] = "__pycache__/\n"
    loader = (resources.files("twogate.setup") / "bundle_loader.py").read_bytes()
    code = {_ARCHIVE: _archive(), f"{CODE}/__init__.py": loader}
    return code | {relative: text.encode() for relative, text in texts.items()}


def home_files() -> dict[str, bytes]:
    """What a home with no skill in it gets, besides the living files."""
    return {name: read_bytes(origin() / name) for name in (_TEMPLATE, _SETTINGS)}


def bundle_difference(root: Path) -> str:
    """How the code in the bundle at `root` differs from what is running; "" if it does not."""
    try:
        laid = read_manifest(root)
    except NewerFormatError:
        return f"the bundle is newer than this twogate, {__version__}. Upgrade this one."
    if not any(name.startswith(CODE) for name in laid.files):
        return ""
    if laid.files.get(_ARCHIVE) == digest(_archive()):
        return ""
    which = "another build of twogate" if laid.version == __version__ else "twogate"
    return (
        f"the bundle's scripts run {which} {laid.version}, and this is {__version__}, so the two "
        f"may judge the same files differently. Upgrade it: {suggested('init', shown(root))}"
    )


def _runs_from_archive() -> bool:
    return (PACKAGE / "code.zip").is_file()


def _archive() -> bytes:
    """The package as a zip file. Its bytes depend on the code alone: no dates, no compression."""
    if _runs_from_archive():
        return read_bytes(PACKAGE / "code.zip")
    names = sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*"))
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name in names:
            if name.endswith((".py", ".toml", ".css", ".html")) and not name.startswith(
                _IN_WHEEL.name
            ):
                archive.writestr(ZipInfo(f"twogate/{name}"), read_bytes(PACKAGE / name))
    return packed.getvalue()
