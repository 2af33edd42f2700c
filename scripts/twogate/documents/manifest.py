"""`.twogate-bundle.json`: what `init` laid down, so that it can tell its files from a person's."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from twogate import __version__
from twogate.errors import InputError, NewerFormatError, refuse_newer
from twogate.system.reading import read_json, shown

NAME = ".twogate-bundle.json"
FORMAT = 1

# All that `init` may ever replace or remove. The manifest is a file that anyone can edit.
_OURS = re.compile(
    r"(?:SKILL\.md|(?:docs|scripts)/(?!.*\.\.)[\w./-]+|healthchecks/_[\w-]+\.md"
    r"|references/(?!baselines\.md|known-chronic\.md)[\w-]+\.md)(?:\.new\d*)?"
)


@dataclass(frozen=True)
class Manifest:
    version: str = ""  # of the twogate that wrote it; "" when there is none
    files: dict[str, str] = field(default_factory=dict)  # the digest of our version of each


def digest(content: bytes) -> str:
    """git may change the line endings on checkout, and that is no edit."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:32]


def read_manifest(root: Path) -> Manifest:
    path = root / NAME
    if not path.exists():
        return Manifest()
    document = read_json(path)
    document = document if isinstance(document, dict) else {}
    written, version, files = (document.get(key) for key in ("format", "version", "files"))
    refuse_newer(written, FORMAT, shown(path))
    if _numbers(version) > _numbers(__version__):
        problem = f"this bundle is from a newer twogate than this one, {__version__}"
        raise NewerFormatError(problem, shown(path))
    if not isinstance(files, dict) or not isinstance(version, str):
        remedy = "Restore it from git, or remove it: then no file that differs is replaced."
        raise InputError("this is not a bundle's manifest", remedy, shown(path))
    return Manifest(version, {name: str(files[name]) for name in files if _OURS.fullmatch(name)})


def manifest_text(files: dict[str, str]) -> str:
    document = {"format": FORMAT, "version": __version__, "files": dict(sorted(files.items()))}
    return json.dumps(document, indent=1) + "\n"


def _numbers(version: object) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", str(version))[:3]]
