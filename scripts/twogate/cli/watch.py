"""`twogate watch`."""

import click

from twogate.cli import options
from twogate.cli.refresh import finish
from twogate.model.kinds import KINDS


@click.command("watch")
@click.argument("name", shell_complete=options.complete_target)
@click.argument("metric")
@click.option("--query", help="The backend's query; for a file, the column.  [default: METRIC]")
@click.option("--kind", type=click.Choice(list(KINDS)), help="What it measures.")
@click.option("--component", help="Whose it is: a name, or a template of labels such as {job}.")
@click.option(
    "--role", type=click.Choice(["impact", "context"]), help="[default: by its kind, or impact]"
)
@click.option(
    "--worse", type=click.Choice(["high", "low", "both"]), help="[default: by its kind, or both]"
)
@click.option("--unit", help="Shown beside its values.")
@click.option("--counter", is_flag=True, help="It only grows; judge its increases.")
@click.option("--sparse", is_flag=True, help="It is published only when not zero.")
@options.common()
def command(given: options.Common, name: str, metric: str, **keys: object) -> None:
    """Add a metric to a healthcheck, and learn its band.

    \b
    Example: twogate watch web-api queue_lag --kind latency --unit s
    """
    from twogate.home.targets import named
    from twogate.setup.add.command import watch

    if not keys["kind"]:
        keys |= {"role": keys["role"] or "impact", "worse": keys["worse"] or "both"}
    table = {"name": metric} | {key: keys[key] for key in sorted(keys) if keys[key]}
    finish(
        [watch(named(given.require_home(), name, given.env), table, given.at, given.writer)], given
    )
