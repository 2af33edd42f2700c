"""`twogate release`."""

import click

from twogate.cli import options, terminal


@click.command("release")
@click.argument("target", shell_complete=options.complete_target)
@click.option(
    "--since", type=options.TIME, required=True, metavar="TIME", help="When it was released."
)
@click.option(
    "--window", type=options.DURATION, metavar="DURATION", help="How long to watch.  [default: 24h]"
)
@click.option("--follow", is_flag=True, help="Keep looking until a finding, or the window's end.")
@click.option(
    "--every",
    type=options.DURATION,
    default="5m",
    metavar="DURATION",
    help="Between looks.  [default: 5m]",
)
@options.common("env", "home", "at", "form")
def command(
    given: options.Common,
    target: str,
    since: float,
    window: float | None,
    follow: bool,
    every: float,
) -> None:
    """Judge a release: after against before, and against the band.

    Exits as `check` does, so a deploy pipeline can gate on it.

    \b
    Example: twogate release web-api --since 2026-03-16T11:00Z --window 1h --follow
    """
    from twogate.investigate.release import as_json, as_markdown, follow_release, progress_line
    from twogate.model.report import exit_code

    found = given.target(target)
    for release in follow_release(found, since, given.at, window, every):
        if not follow:
            break
        options.inform(f"{found.name}: {release.report.verdict}. {progress_line(release)}")
    if release.report.error:
        options.inform(release.report.error)
    if given.form == "json":
        options.print_json(as_json(release))
    else:
        text = as_markdown(release, target if found.is_path else "")
        terminal.print_markdown(text, release.report.verdict)
    click.get_current_context().exit(exit_code([release.report]))
