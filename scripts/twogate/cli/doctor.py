"""`twogate doctor`."""

import click

from twogate.cli import options, terminal


@click.command("doctor")
@click.argument("targets", nargs=-1, metavar="[TARGET]...", shell_complete=options.complete_target)
@options.common("env", "home", "at", "form")
def command(given: options.Common, targets: tuple[str, ...]) -> None:
    """Validate the files, try the sources, and advise.

    Exits 2 for a fault in a file and 3 for a source that cannot be reached. Advice exits 0.

    \b
    Example: twogate doctor
    """
    from twogate.base.text import escape_markdown
    from twogate.healing.context import verify
    from twogate.healing.eval_file import read_eval
    from twogate.monitor.report_form import join_blocks
    from twogate.setup.doctor import LEVELS, HealingReaders, diagnose

    readers = HealingReaders(verify, read_eval)
    diagnosis = diagnose(targets, given.home, given.env, given.at, readers)
    items = [
        {"level": level, "about": about, "message": message}
        for message, (level, about) in diagnosis.items.items()
    ]
    if given.form == "json":
        options.print_json({"items": items})
    else:
        blocks = []
        for level, title in zip(
            LEVELS, ("Errors", "Not reached", "Advice", "In order"), strict=True
        ):
            rows = [f"- {escape_markdown(i['message'])}" for i in items if i["level"] == level]
            blocks += [[f"## {title}"], rows] if rows else []
        terminal.print_markdown(join_blocks(blocks))
    click.get_current_context().exit(diagnosis.exit_code)
