"""`twogate repair`"""

from typing import Any

import click

from twogate.cli import options
from twogate.healing.commands import shared


@click.command()
@shared.fleet_options
@click.option("--issue", default="", metavar="ID", help="Only this issue, such as ISS-007.")
@click.option("--force", is_flag=True, help="Lift the cool-down, daily cap and limit on attempts.")
@shared.run_options
@shared.model_options
def command(given: options.Common, issue: str, force: bool, **rest: Any) -> None:
    """Offer a reviewed patch for the worst open issue, and follow up earlier ones.

    Example: twogate repair . --dry-run
    """
    from twogate.healing.repair import repair_fleet
    from twogate.healing.results import result_json, step_lines

    context = shared.context_from(given, rest)
    steps = repair_fleet(context, issue.upper(), force=force)
    lines = list(map(step_lines, steps)) or [
        f"No issue of {context.target.name} is open. `check --record` files them, or says why not."
    ]
    shared.finish(context, given, steps, lines, {"repairs": list(map(result_json, steps))})
