"""The command line. `main` and `refresh_baselines` are the public entry points."""

import sys

__all__ = ["main", "refresh_baselines"]


def main() -> None:
    """Run `twogate` on the process's arguments, and exit."""
    _run(None)


def refresh_baselines() -> None:
    """Run `twogate refresh` on the process's arguments, and exit."""
    _run("refresh")


def _run(command: str | None) -> None:
    try:
        from twogate.cli.group import twogate

        if command is None:
            twogate(prog_name="twogate")
        else:
            twogate([command, *sys.argv[1:]], prog_name="twogate")
    except ModuleNotFoundError as error:
        print(
            f"twogate needs the Python package '{error.name}'. Run the script with `uv run`, "
            "or run `pip install .` in twogate's folder.",
            file=sys.stderr,
        )
        sys.exit(2)
