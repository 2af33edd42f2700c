"""The one free-text argument that aeon gives a skill, read as a choice of view."""

import re
from dataclasses import dataclass

from twogate.analysis.views.analytics import DEFAULT_HOURS, MOST_HOURS

_ANALYTICS = re.compile(r"(?:analytics|metrics)(?:[\s:]+(.*))?|([+-]?[0-9]+)", re.I | re.S)
_HOURS = re.compile(r"\+?0*([1-9][0-9]*)\s*h?", re.I)


@dataclass(frozen=True)
class Selection:
    skill: str = ""  # empty: the whole fleet
    hours: int = 0  # above zero: the analytics view


def parse_selector(text: str) -> Selection:
    asked = _ANALYTICS.fullmatch(text.strip())
    if not asked:
        return Selection(skill=text.strip())
    hours = _HOURS.fullmatch(asked[1] or asked[2] or "")
    return Selection(hours=min(int(hours[1][:9]), MOST_HOURS) if hours else DEFAULT_HOURS)
