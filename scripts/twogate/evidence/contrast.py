"""How surely a count differs between history and trouble, and which differences are no news."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.evidence.templates import complains
from twogate.model.mechanism import Mechanism

FOLD = 4  # a count must change by this factor, however sure a smaller change is
_CHANCE = 5  # a log-likelihood ratio that some count reaches by chance
_WEIGHT = 1.5  # puts a size on the scale of a metric's move
_SAME_RATE = 1.6
_SHOWN = 200  # characters
# Logs hold more than credentials of a known shape: short passwords, cards and addresses.
_PRIVATE = re.compile(
    r"(?i)((?:passw(?:or)?d|(?<![a-z])(?:pwd|pass)|secret|session(?:_?id)?)"
    r"[\"']?(?: ?[:=] ?| (?=[\"'])))"
    r"(?:\"[^\"]*\"|'[^']*'|[^\s&,;]+)"
    r"|(?<![\w.-])[3-6]\d{3}(?:[ -]?\d{4}){2}[ -]?\d{3,4}(?![\w-])"
    r"|(?<![\w.+*:/-])[\w.+-]{1,64}+(?=@[a-z][\w-]*\.[a-z])"
)


def size_of(ratio: float) -> float:
    """Return the size of a change that has this log-likelihood ratio."""
    return _WEIGHT * math.log(max(1, ratio / _CHANCE))


def share_ratio(before: int, calls_before: int, now: int, calls_now: int) -> float:
    """Return the log-likelihood ratio of two shares against one."""

    def fit(some: int, of: int) -> float:
        return sum(part * math.log(part / of) for part in (some, of - some) if part)

    apart = fit(before, calls_before) + fit(now, calls_now)
    return apart - fit(before + now, calls_before + calls_now)


def rate_ratio(before: float, now: float, scale: float) -> float:
    """Return the log-likelihood ratio of two rates against one that expects `before * scale`."""
    usual = (before + now) / (1 + scale)
    pairs = (before, usual), (now, usual * scale)
    return sum(count * math.log(count / expected) for count, expected in pairs if count)


def without_rewordings(changes: Iterable[Mechanism]) -> Iterator[Mechanism]:
    """Leave out each line that another took the place of at the same rate, and that other.

    A complaint that replaces an ordinary line is no rewording.
    """
    groups = defaultdict[object, list[Mechanism]](list)
    for each in changes:
        if each.source == "log":
            groups[each.component, each.operation, each.is_repeated].append(each)
        else:
            yield each
    for group in groups.values():
        rises = sorted((m for m in group if m.now > m.usual), key=lambda rise: rise.is_error)
        for fall in sorted((m for m in group if m.now < m.usual), key=lambda m: complains(m.what)):
            if rise := next((rise for rise in rises if _replaces(rise, fall)), None):
                rises.remove(rise)
            else:
                yield fall
        yield from rises


def _replaces(rise: Mechanism, fall: Mechanism) -> bool:
    gained, lost = rise.now - rise.usual, fall.usual - fall.now
    is_alike = complains(fall.what) or not rise.is_error
    return is_alike and 1 / _SAME_RATE <= gained / lost <= _SAME_RATE


def safe_text(text: str) -> str:
    """Return outside text as one short line, with its secrets masked."""
    return one_line(mask(_PRIVATE.sub(r"\1***", text)), _SHOWN)
