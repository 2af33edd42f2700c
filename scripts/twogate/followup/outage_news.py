"""An outage in a fleet is one piece of news, however many skills it takes down."""

from collections.abc import Set
from dataclasses import replace

from twogate.followup.track import key_of
from twogate.followup.trouble import Key, Trouble
from twogate.model.report import SEVERITIES, Incident

_OUTAGE_STAGES = ("aftermath", "outage")  # the graver last


def beyond_outage(outage: Incident, news: Set[Key], troubles: dict[Key, Trouble]) -> set[Key]:
    """Returns those of an outage's `news` that are graver than what is known of it.

    It marks in `troubles` who has been told with it.
    """
    stages = _OUTAGE_STAGES if outage.aftermath else _OUTAGE_STAGES[1:]
    fleet = outage.findings[0].healthcheck
    told = [t for key, t in troubles.items() if key[0] == fleet and t.outage in stages]
    known = max((SEVERITIES.index(trouble.severity) for trouble in told), default=-1)
    graver = {key_of(f) for f in outage.findings if SEVERITIES.index(f.severity) > known} & news
    for key in map(key_of, outage.findings):
        if graver or not troubles[key].told_at:
            troubles[key] = replace(troubles[key], outage=stages[0])
    return graver


def recoveries_to_tell(
    fleet: str, recovered: dict[Key, Trouble], troubles: dict[Key, Trouble]
) -> list[Key]:
    """Returns the recoveries, but of the skills in an outage only the first and the last."""
    own = {key: each for key, each in troubles.items() if key[0] == fleet and each.outage}
    troubles |= {key: replace(each, outage="") for key, each in own.items() if each.cleared}
    waiting = [key for key, each in own.items() if not each.cleared]
    if any(each.outage in _OUTAGE_STAGES for each in recovered.values()):
        troubles |= {key: replace(troubles[key], outage="easing") for key in waiting}
        return list(recovered)
    return [key for key, each in recovered.items() if not (waiting and each.outage)]
