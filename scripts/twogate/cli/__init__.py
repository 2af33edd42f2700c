"""The command line. `main` and `refresh_baselines` are the public entry points."""

import sys

__all__ = ["main", "refresh_baselines"]

_OLDEST_PYTHON = (3, 11)


def main(command: str = "") -> None:
    """Run `twogate`, or one of its commands, on the process's arguments, and exit."""
    arguments = [command, *sys.argv[1:]] if command else sys.argv[1:]
    if sys.version_info < _OLDEST_PYTHON:
        _stop("twogate needs Python 3.11 or newer. Run the script with `uv run`, which finds one.")
    try:
        from twogate.cli.group import twogate

        twogate(arguments if command else None, prog_name="twogate")
    except ModuleNotFoundError as error:
        from pathlib import Path

        folder = Path(__file__).resolve().parents[3]
        install = f"pip install '{folder}'" if (folder / "pyproject.toml").is_file() else ""
        _stop(
            f"twogate needs the Python package '{error.name}'. Run the script with `uv run`, or "
            + (f"install all that it needs with: {install}" if install else "install it again.")
        )


def refresh_baselines() -> None:
    """Run `twogate refresh` on the process's arguments, and exit."""
    main("refresh")


def _stop(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(2)
