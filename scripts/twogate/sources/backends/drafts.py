"""First guesses at `[[metric]]` tables, from nothing but what a backend calls its metrics."""

import re
from collections.abc import Iterable

Draft = dict[str, object]

MOST_DRAFTS = 20  # few enough for a person to read through
_WORDS = re.compile(r"[1-5]xx|p\d\d|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.ASCII)
_TROUBLE = re.compile(r"err(or)?s?|fail\w*|5xx|timeouts?|throttl\w+|dropped|rejected|unhealthy")
_DELAY = re.compile(r"latency|duration|response|lag|delay|age|backlog|dlq|dead|p9\d")
_GOOD = re.compile(r"up|availability|success\w*|healthy")
_MACHINE = re.compile(r"cpu\w*|mem(ory)?|disk|gc|heap|load|threads?|fds|swap|bytes|size")


def draft(name: str, query: str, **more: object) -> Draft:
    """Errors and delays are felt by users, and the rest is context."""
    role, worse = "context", "both"
    if counts_trouble(name) or (_says(_DELAY, name) and not _says(_MACHINE, name)):
        role, worse = "impact", "high"
    elif _says(_GOOD, name):
        role, worse = "impact", "low"
    safe = re.sub(r"[^\w.-]+", "_", name).strip("_.-") or "metric"
    return {"name": safe, "role": role, "worse": worse, "query": query, **more}


def counts_trouble(name: str) -> bool:
    return _says(_TROUBLE, name)


def shortlist(drafts: Iterable[Draft]) -> list[Draft]:
    """Impact first, leaving room for context. With no impact nothing could be a finding, so then
    all count as impact, as the columns of a metrics file do."""
    unique: dict[str, Draft] = {}
    for each in drafts:
        unique.setdefault(str(each["name"]).lower(), each)
    impact = [each for each in unique.values() if each["role"] == "impact"]
    context = [each for each in unique.values() if each["role"] != "impact"]
    if not impact:
        return [{**each, "role": "impact"} for each in context[:MOST_DRAFTS]]
    room = MOST_DRAFTS - min(len(context), MOST_DRAFTS // 3)
    return [*impact[:room], *context][:MOST_DRAFTS]


def _says(pattern: re.Pattern[str], name: str) -> bool:
    return any(pattern.fullmatch(word.lower()) for word in _WORDS.findall(name.replace("XX", "xx")))
