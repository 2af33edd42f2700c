"""An outage is one piece of news, however many skills or series it takes down."""

from collections.abc import Mapping, Set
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


def recoveries_to_tell(recovered: Mapping[Key, Trouble], troubles: dict[Key, Trouble]) -> set[Key]:
    """Returns those that are the first or last of their incident. It marks the rest as easing."""

    def whole(key: Key, trouble: Trouble) -> str:
        """A fleet has one outage, though its skills may have begun as incidents of their own."""
        return trouble.incident if trouble.side else key[0] if trouble.outage else " ".join(key)

    first = {whole(key, each) for key, each in recovered.items() if each.outage != "easing"}
    waiting = {
        key: whole(key, each) for key, each in troubles.items() if recovered and each.is_open
    }
    quiet = set(waiting.values()) - first
    troubles |= {k: replace(troubles[k], outage="easing") for k in waiting if waiting[k] in first}
    troubles |= {key: replace(troubles[key], outage="") for key in recovered if key in troubles}
    return {key for key, each in recovered.items() if whole(key, each) not in quiet}
