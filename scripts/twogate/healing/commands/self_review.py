"""`twogate self-review`"""

from typing import Any

import click

from twogate.cli import options
from twogate.cli.terminal import print_markdown
from twogate.healing.commands import shared


@click.command()
@shared.fleet_options
def command(given: options.Common, **rest: Any) -> None:
    """Write the week's article: issues, repairs, quality, and how the monitor did.

    For a service: its pages, how many were right, and what would make it sharper.

    Example: twogate self-review . --dry-run
    """
    from twogate.base.reading import shown

    target = given.target(rest["target"])
    if target.is_fleet:
        from twogate.healing.article import article_json, self_review

        week, article, path = self_review(shared.context_from(given, rest))
        document = article_json(week)
    else:
        from twogate.setup.service_review import review_json, review_service

        review, article, path = review_service(target, given.at, given.writer)
        document = review_json(review)
    if given.form == "json":
        options.print_json({**document, "file": shown(path)})
    else:
        print_markdown(article)
    click.echo(f"{'Would write' if given.dry_run else 'Wrote'} {shown(path)}", err=True)
