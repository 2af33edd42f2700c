"""Reading a run's own words for a refused credential, a result not delivered, or a failure.

The patterns are for English. They are compiled only when a log needs them.
"""

import re
from functools import lru_cache
from typing import Literal, get_args

Trouble = Literal["refused", "undelivered", "failed"]
TROUBLES: tuple[Trouble, ...] = get_args(Trouble)  # the most telling first

_LINE_CHARACTERS = 1000
_CONTEXT_CHARACTERS = 60  # quoted before the words that matched

_CHANNEL = r"notif\w+|notify|delivery|telegram|slack|discord|e-?mail|smtp|webhook"
_FILLER = rf"{_CHANNEL}|sen[dt]\w*|no|false|to|via|api|call|script|step|post|message|was|is"
_FAILED = (
    r"fail(?:ed|ure)|blocked|bounced|(?:permission )?denied|rejected|timed out|error\b"
    r"|(?:command )?not found|(?:needs|required?s?) approval|could(?: not|n't) be"
    r"|exit(?:ed)?(?: with)?(?: code| status)? [1-9]|(?:returned |http |api )+[45]\d\d\b"
)
_UNDELIVERED = (
    # "Telegram sendMessage failed"
    rf"\b(?:{_CHANNEL})\b(?:[^\w.;]{{1,8}}(?:{_FILLER})\b){{0,5}}[^\w.;]{{1,8}}(?:{_FAILED})",
    r"\b(?:not|never)(?: be(?:en)?)? delivered|\bundeliver",
    # "Could not send the digest to Slack"
    r"\b(?:failed to|could(?: not|n't)|unable to|error) "
    r"(?:deliver|notify|publish|(?:send|post)(?:ing)? (?:the |a )?(?:message|tweet|report|digest)"
    rf"|(?:send|post|run)(?:ing)?\b.{{0,30}}\b(?:{_CHANNEL}))",
    # "Not sent" is often by choice, so it needs a fault as its reason.
    r"\bnot (?:sent|posted|published)\b.{0,40}(?:\b(?:40[013]|429|is down|unreachable)\b"
    r"|(?-i:_TOKEN|_URL|_ID) (?:is )?(?:missing|not set))",
    r"\bno (?:\w+ )?channels? (?:\w+ )?configured|\bchannels?\b.{0,30}\bnone configured",
    r"(?-i:(?:\b|_)(?:NOTIFY|DELIVERY|SEND)_(?:FAILED|ERROR)\b)",
)
_CREDENTIAL = (
    r"(?:api[ _-]?key|(?:auth|access|api|bot|bearer|oauth) token|credentials?"
    r"|(?-i:[A-Z0-9]_(?:KEY|TOKEN|PAT|[A-Z]+ token)))"
)
_REFUSED = (
    r"(?:http|status|error|code|return\w*|got|with|fail\w*|[=(])\W{0,3}401\b(?![(.,]?[\dk])",
    r"\b401\W{0,3}(?:unauthori|error|from|on\b)|\b(?:api|error)\W{1,3}unauthori[sz]ed\b(?! \w)",
    r"bad credentials|\bauth(?:entication)?.(?:failed|error)|invalid_grant",
    # A 403 alone is often a site that blocks robots.
    r"\b40[23]\b.{0,40}\b(?:bad token|credits?|billing|spending limit|key)\b",
    r"\bcredits (?:are )?exhausted|\bnot accessible by (?:integration|personal access token)",
    rf"(?:invalid|incorrect|expired|revoked)\W(?:\w+\W)?\w{{0,40}}{_CREDENTIAL}",
    rf"{_CREDENTIAL}\b.{{0,20}}\b(?:invalid|not valid|expired|revoked|rejected|refused|40[13])\b",
)
_PATTERNS = {"undelivered": "|".join(_UNDELIVERED), "refused": "|".join(_REFUSED)}
# How a run says that it ended. A bare FAILED must be among the first words of its line: a
# skill may well write that a build or a test FAILED.
_BAD_ENDING = (
    r"(?:\b[A-Z][A-Z0-9_]{0,80}_(?:ERROR|FAILED|FAILURE|FAIL)"
    r"|(?:\b|_)(?:NO|MISSING)_(?:CONFIG|KEY|API_KEY))(?:\b|_)"
    r"|^\W*+(?:FATAL\b|(?i:(?:status|outcome)\W{1,6}(?:failed|failure|error)\b(?![- ]\w)))"
    r"|^\W*+(?:[^\W\d][\w-]*+[^\w,.;]++){0,2}FAILED\b(?! \S+(?:::|\.py))"
)
_GOOD_ENDING = r"\b[A-Z][A-Z0-9_]{0,80}(?<!_NOT)_(?:OK|PARTIAL|QUIET|SKIP|SKIPPED)(?:\b|_)"
_PUT_RIGHT = (
    r"\b(?:resolved|fixed|recovered|retry (?:succeeded|worked|ok)|sent\W{1,6}yes)\b"
    r"|\b(?:no|0|zero|without) (?:\w+ ){0,2}(?:401|errors?|failures?)\b"
    r"|\berrors?\W{1,6}(?:none|0)\b"
    r"|(?<!not )\b(?:succeeded|worked|sent|delivered) (?:on|after|at) (?:\w+ ){0,2}"
    r"(?:retry|retries|try|attempt)\b"
)
# What a digest reports of the world is no trouble of its own.
_NEWS = (
    r"\b(?:users|customers) (?:saw|see|got|report\w*|could\w*|failed|were|are|unable)\b"
    r"|^\W*(?:top )?(?:story|stories|headlines?|title|topic|subject)\W{0,2}:"
)
# aeon delivers after the run what its sandbox kept a skill from sending.
_QUEUED = r"pending-notify|post-run|queued for"


def tells_of_trouble(text: str) -> bool:
    return any(telling_line(text, trouble) for trouble in TROUBLES)


@lru_cache(maxsize=1024)
def telling_line(text: str, trouble: Trouble) -> str:
    """The first line that tells of the trouble, from a little before it does; "" if none."""
    if trouble == "failed":
        return _bad_ending(text)
    if not text or (trouble == "undelivered" and re.search(_QUEUED, text, re.I)):
        return ""
    for line in (whole[:_LINE_CHARACTERS] for whole in text.splitlines()):
        found = re.search(_PATTERNS[trouble], line, re.I)
        if found and not re.search(f"{_PUT_RIGHT}|{_NEWS}", line, re.I):
            return line[line.rfind(" ", 0, max(0, found.start() - _CONTEXT_CHARACTERS)) + 1 :]
    return ""


def _bad_ending(text: str) -> str:
    """The last line that says how the run ended, if it says that the run failed."""
    for line in (whole[:_LINE_CHARACTERS] for whole in reversed(text.splitlines())):
        if re.search(_GOOD_ENDING, line):
            break
        if re.search(_BAD_ENDING, line) and not re.search(_NEWS, line, re.I):
            return line
    return ""
