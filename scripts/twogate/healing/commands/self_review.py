"""`twogate self-review`"""

from typing import Any

import click

from twogate.cli import options
from twogate.cli.terminal import print_markdown
from twogate.healing.commands import shared


@click.command()
@shared.fleet_options
def command(**given: Any) -> None:
    """Write the week's article: issues, repairs, quality, and how the monitor did.

    Example: twogate self-review . --dry-run
    """
    from twogate.base.reading import shown
    from twogate.healing.article import article_json, self_review

    week, article, path = self_review(shared.context_from(given))
    if given["form"] == "json":
        options.print_json({**article_json(week), "file": shown(path)})
    else:
        print_markdown(article)
    click.echo(f"{'Would write' if given['dry_run'] else 'Wrote'} {shown(path)}", err=True)
