"""The command line. `main` and `refresh_baselines` are the public entry points."""

import gc
import sys

__all__ = ["main", "refresh_baselines"]

_OLDEST_PYTHON = (3, 11)
# A command makes many small objects and few cycles, so the default of 700 wastes its time.
_ALLOCATIONS_PER_COLLECTION = 500_000


def main(command: str = "") -> None:
    """Run `twogate`, or one of its commands, on the process's arguments, and exit."""
    arguments = [command, *sys.argv[1:]] if command else sys.argv[1:]
    if sys.version_info < _OLDEST_PYTHON:
        _stop("twogate needs Python 3.11 or newer. Run the script with `uv run`, which finds one.")
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        from twogate.cli.group import twogate

        twogate(arguments if command else None, prog_name="twogate")
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("twogate."):
            _stop(f"This copy of twogate lacks its module '{error.name}'. Install it again.")
        _stop(f"twogate needs the Python package '{error.name}'. {_how_to_install()}")
    finally:
        gc.freeze()  # the process is about to end, so a last search for cycles is wasted


def refresh_baselines() -> None:
    """Run `twogate refresh` on the process's arguments, and exit."""
    main("refresh")


def _how_to_install() -> str:
    """Say how to install all the dependencies, which the scripts beside the package list."""
    import re
    import shlex
    from pathlib import Path

    import twogate

    script = Path(twogate.__file__).resolve().parents[1] / "run.py"
    header = script.read_text(encoding="utf-8") if script.is_file() else ""
    if needed := re.findall(r'^# +"([^";]+)",$', header, re.MULTILINE):
        command = shlex.join([sys.executable, "-m", "pip", "install", *needed])
        return f"Run the script with `uv run`, or install them all:\n{command}"
    return "Install twogate again, with its dependencies."


def _stop(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)
