"""A skill's outputs: the latest where the fleet writes it, and masked copies of recent ones.

The copies are `memory/outputs/SKILL/TIME.md`. `score` keeps them, and evals run on them.
"""

import glob
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from twogate.base import limits
from twogate.base.reading import as_text, read_bytes, read_text, safe_name
from twogate.base.times import MINUTE, iso, parse_time
from twogate.base.writing import Writer
from twogate.home.targets import Target

_USUAL_PLACES = ("output/.chains/{skill}.md", ".outputs/{skill}.md")  # aeon's, and older aeon's


@dataclass(frozen=True)
class KeptOutput:
    ts: float
    path: Path

    def text(self) -> str:
        return read_text(self.path)


def kept_outputs(memory: Path, skill: str, at: float) -> list[KeptOutput]:
    """The outputs kept up to `at`, oldest first. A file not named for a time is not one."""
    kept = []
    for path in sorted(_folder(memory, skill).glob("*T*Z.md")):
        with suppress(ValueError):
            kept.append(KeptOutput(parse_time(path.stem), path))
    return [output for output in kept if output.ts <= at]


def keep_output(
    memory: Path,
    skill: str,
    ts: float,
    text: str,
    most: int,
    writer: Writer,
    spared: Collection[float] = (),
) -> None:
    """Keep an output, and delete the older ones beyond the `most`, except those `spared`."""
    path = _folder(memory, skill) / f"{iso(ts).replace('-', '').replace(':', '')}.md"
    with writer.lock(path.parent):
        writer.write(path, text or "\n")  # an empty output is an output too
        if not writer.dry_run:
            for old in kept_outputs(memory, skill, ts)[:-most]:
                if old.ts not in spared:
                    old.path.unlink(missing_ok=True)


def output_places(target: Target, skill: str) -> tuple[Path, list[str]]:
    """A folder, and the globs under it at which the skill writes its output."""
    healthcheck = target.healthcheck
    stated = healthcheck.settings.table("score").texts("outputs")
    root = healthcheck.root if stated else target.fleet_root or healthcheck.root
    return root, [pattern.replace("{skill}", skill) for pattern in stated or _USUAL_PLACES]


def output_files(root: Path, patterns: list[str]) -> list[Path]:
    """The files at the first of the globs that has any, oldest first."""
    for pattern in patterns:
        matches = (root / match for match in glob.glob(pattern, root_dir=root))  # noqa: PTH207
        # A link could hand any file on the machine to the model.
        if files := [path for path in matches if path.is_file() and not path.is_symlink()]:
            # A fresh checkout gives every file one time, so names, which hold dates, decide too.
            return sorted(files, key=lambda path: (path.stat().st_mtime // MINUTE, str(path)))
    return []


def latest_output(target: Target, skill: str) -> Path | None:
    return next(reversed(output_files(*output_places(target, skill))), None)


def read_output(path: Path) -> str:
    return output_text(read_bytes(path, limits.STATE_FILE_BYTES))


def output_text(raw: bytes) -> str:
    return as_text(raw).replace("\r\n", "\n")


def _folder(memory: Path, skill: str) -> Path:
    return memory / "outputs" / safe_name(skill, "skill name")
