"""Reducing an error to a signature: the same for one cause, and safe to show."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from twogate.base.text import mask_tokens, one_line, without_colours

FIX_CONFIG, WAIT_API = "FIX CONFIG", "WAIT-API"
DISPATCH_SKILL, INVESTIGATE = "DISPATCH-SKILL", "INVESTIGATE"

_READ_CHARACTERS = 2000
_SHOWN_CHARACTERS = 120
# aeon keeps the tail of the agent's result, cut anywhere. It can hold commands and prompt text.
_AGENT_RESULT = re.compile(
    r"total_cost_usd|permission_denials|modelUsage|tool_use|tool_input|session_id"
    r'|costUSD|terminal_reason|api_error_status|"is_error"|"num_turns"|(?:_tokens|Tokens)\\?"\s*:'
)
# A key and its value, the punctuation between strings, or text that was escaped to go into one.
_JSON_SLICE = re.compile(
    r'(?:^"?[\w-]*|[{,]\s*"[^"]{1,80})"\s*:\s*(?:[\[{"]|-?\d|true|false|null|$)'
    r'|"[:,]"|",$|"\s*\}|"\][,}]|\{"|\\"'
)
_NEVER_REACHED = re.compile(
    r'"total_cost_usd":\s*0(?:\.0+)?\s*[,}]|"modelUsage":\s*\{\s*\}'
    r'|"input_tokens":\s*0,[^{}]*"output_tokens":\s*0\b'
)
_REACHED = re.compile(
    r'"(?:total_cost_usd|costUSD|output_?[tT]okens)":\s*[0.]*[1-9]|"modelUsage":\s*\{"'
)
_DENIED_TOOL = re.compile(r'"permission_denials":\s*\[\{"tool_name":\s*"([\w-]{1,60})"')
_JSON_MESSAGE = re.compile(r'"(?:message|error|detail)"\s*:\s*"([^"\\]{3,200})"')
_URL = re.compile(r"\bhttps?://(?:[^\s/@]{0,300}@)?([\w.-]+)[^\s'\")]*", re.I)
_HOST = re.compile(
    r"(?<![\w./@-])((?:[a-z0-9-]{1,63}\.){1,6}"
    r"(?:com|org|net|io|ai|dev|app|co|xyz|fi|gov|edu|cloud|info|me|tv|uk|de|internal|example|test))"
    r"(?![\w-]|\.\w|\()"
)
_VOLATILE = (
    (re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)?"), "TIME"),
    (re.compile(r"\b\d\d:\d\d:\d\d\b"), "TIME"),
    (re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.I), "ID"),
    (re.compile(r"\b(?:req|msg|toolu|run)_\w{6,}|\b(?:0x)?(?=[a-f]*\d)[0-9a-f]{7,}\b"), "ID"),
    (re.compile(r"/tmp/\S+"), "PATH"),
    # Every number but an exit code or what may be an HTTP status: those tell causes apart.
    (re.compile(r"(?<![\w.-])(?<!exit code )(?![45]\d\d\b(?!\.\d| ?m?s\b))\d+(?:\.\d+)*"), "N"),
)
# Words that say that a run failed, and nothing of why.
_EMPTY_WORDS = re.compile(
    r"\b(?:an?|the|with|in|at|of|error|errors|failed|failure|fail|unknown|exit|exited|code|status"
    r"|process|completed|command|returned|non-zero|job|step|run|skill|workflow|occurred|null|none"
    r"|exception|something|went|wrong|N|ID|TIME|PATH)\b|[\W\d_]",
    re.I,
)
_SECRET = r"(?:api[ _-]?key|token|secret|credentials?|password|(?-i:[A-Z0-9]_(?:KEY|PAT|URL|ID)))"
_KINDS = (
    (r"rate.?limit|too many requests|\b429\b|quota|usage limit|throttl", "rate-limit", WAIT_API),
    (
        rf"{_SECRET}\b.{{0,30}}(?:not set|unset|missing|required|empty|not found|not configured"
        rf"|not defined|invalid|expired|revoked)|\b401\b|unauthori[sz]ed|bad credentials"
        rf"|(?:missing|no|invalid|expired|keyerror)\b(?! json).{{0,40}}{_SECRET}\b"
        r"|authentication.(?:failed|error|required)|not logged in",
        "missing-secret",
        FIX_CONFIG,
    ),
    (
        r"(?:bad|invalid|unknown|unrecogni[sz]ed|missing|missing required) "
        r"(?:argument|option|flag|config|var\b|env)|command not found|permission denied|\b403\b"
        r"|forbidden|credit balance|environment variable|no such option|no module named"
        r"|(?-i:[A-Z]_[A-Z]+) (?:is )?not set",
        "config",
        FIX_CONFIG,
    ),
    (
        r"(?:http|status|code|error|returned|responded)\W{0,3}(?:[\d.]{3} )?5\d\d\b|^5\d\d\b"
        r"|\b5(?:0[0234]|2\d|xx)\b(?! ?m?s\b| (?:sec|byte|token|item|row|line))|bad gateway"
        r"|service unavailable|internal server error|overloaded|econn(?:reset|refused)|enotfound"
        r"|connection (?:reset|refused)|could not resolve host",
        "unknown",
        WAIT_API,
    ),
    (r"timed?.?out|deadline exceeded", "timeout", INVESTIGATE),
    (
        r"no longer (?:available|offered|supported)|discontinued|shut down|sandbox\b.{0,30}block",
        "permanent-limitation",
        INVESTIGATE,
    ),
    (
        r"keyerror|jsondecode|unexpected (?:token|field|key|response|shape|format)|\b(?:404|410)\b"
        r"|missing (?:field|key)|no such (?:field|key)|cannot (?:index|iterate|read propert)"
        r"|schema|deprecated|(?:field|key)\b.{0,40}(?:not found|missing)|parse error"
        r"|(?:failed to|could not|cannot) parse",
        "api-change",
        INVESTIGATE,
    ),
    (
        r"(?:invalid|malformed|empty) output|output format|missing section",
        "output-format",
        INVESTIGATE,
    ),
    (r"max.turns|prompt is too long|context (?:length|window)", "prompt-bug", INVESTIGATE),
)
_THIRD_PARTY = r"etimedout|upstream|gateway|\bapi\b|request|connect|\bread\b|curl|fetch|http"


@dataclass(frozen=True)
class Signature:
    text: str
    host: str = ""
    meaningful: bool = False  # skills that share it share a cause
    action: str = INVESTIGATE
    category: str = "unknown"
    detail: str = ""  # what a slice of an agent's result does say, in our own words
    checks: tuple[str, ...] = ()  # what a person should check, likeliest first

    @property
    def is_unknown_skill(self) -> bool:
        """Whether the agent said that it has no skill of that name."""
        return "unknown skill" in self.text.lower()

    @property
    def advice(self) -> str:
        """`detail` and `checks` as sentences."""
        checks = f"Check {'; '.join(self.checks)}." if self.checks else ""
        return f"{self.detail}. {checks}".strip() if self.detail else checks


_CHECK_TOKEN = "that the API key or OAuth token is set and has not expired"
_CHECK_LOG = "the run's own log"
_CHECK_CREDIT = "that the account has credit"
_CHECK_LIMIT = "whether a usage or rate limit has been reached"
NO_USABLE_ERROR = Signature("no usable error")
MODEL_NEVER_REACHED = Signature(
    "model never reached",
    detail="The run used no tokens, so it stopped before the model answered",
    checks=(_CHECK_TOKEN, _CHECK_CREDIT, _CHECK_LIMIT, "that the model's name is right"),
)
# What an agent's result may say of why it failed. Only our own words are shown, never its text.
_MESSAGE = r'(?:"(?:result|error|message)"\s*:\s*"|api error)[^"]{0,80}'
_STATUS = r'(?:"api_error_status"\s*:\s*|api error:? )'
_SAID_IN_RESULT = (
    (
        rf"{_STATUS}40[13]\b|authentication_(?:error|failed)"
        rf"|{_MESSAGE}(?:invalid api key|not logged in|token (?:has |was )?(?:expired|revoked))",
        Signature(
            "the model's credential was refused",
            "",
            True,
            FIX_CONFIG,
            "missing-secret",
            checks=(_CHECK_TOKEN,),
        ),
    ),
    (
        rf"{_STATUS}402\b|billing_error|{_MESSAGE}(?:credit balance|insufficient (?:credit|funds))",
        Signature(
            "the model's account is out of credit",
            "",
            True,
            FIX_CONFIG,
            "config",
            checks=(_CHECK_CREDIT,),
        ),
    ),
    (
        rf"{_STATUS}429\b|rate_limit_error"
        rf"|{_MESSAGE}(?:(?:usage|rate|weekly) limit|hit your \w* ?limit)",
        Signature(
            "the model's usage limit was reached",
            "",
            True,
            WAIT_API,
            "rate-limit",
            checks=(_CHECK_LIMIT,),
        ),
    ),
    (
        rf"{_STATUS}5\d\d\b|overloaded_error",
        Signature(
            "the model's provider had an error",
            "",
            True,
            WAIT_API,
            checks=("the provider's status page",),
        ),
    ),
    (
        rf"{_STATUS}404\b|model_not_found",
        Signature(
            "the model was not found",
            "",
            True,
            FIX_CONFIG,
            "config",
            checks=("that the model's name is right, and that the account may use it",),
        ),
    ),
    (
        rf'error_max_(?:turns|budget)|"terminal_reason"\s*:\s*"(?:max_turns|prompt_too_long)'
        rf"|{_MESSAGE}prompt is too long",
        Signature(
            "the run reached its limit of turns, spend or context",
            category="prompt-bug",
            checks=("whether the skill loops, or its input has grown",),
        ),
    ),
)


@lru_cache(maxsize=4096)
def signature(error: str) -> Signature:
    # A traceback ends with its cause; any other message starts with it.
    message = error.strip()
    if "Traceback (most recent call last)" in message:
        message = message.splitlines()[-1]
    message = one_line(without_colours(message[:_READ_CHARACTERS]))
    is_slice = _JSON_SLICE.search(message) and _AGENT_RESULT.search(message)
    if is_slice or _NEVER_REACHED.search(message):
        return _of_result(message)
    message = mask_tokens(_without_json(message))
    host = next(iter(hosts_in(message)), "")
    text = _URL.sub(lambda url: url[1].lower(), message)
    for pattern, stand_in in _VOLATILE:
        text = pattern.sub(stand_in, text)
    category, action = _kind(text, host)
    if not _EMPTY_WORDS.sub("", text) and (category, action) == ("unknown", INVESTIGATE):
        plain = one_line(message, _SHOWN_CHARACTERS)
        return Signature(plain) if re.search(r"(?i)\bexit", plain) else NO_USABLE_ERROR
    return Signature(one_line(text, _SHOWN_CHARACTERS), host, True, action, category)


def hosts_in(text: str) -> list[str]:
    """The hosts that a text names: those of URLs first, then bare names."""
    named = _URL.findall(text) + _HOST.findall(text)
    return list(dict.fromkeys(host.lower().rstrip(".") for host in named))


def _of_result(piece: str) -> Signature:
    """What a slice of an agent's result JSON does say."""
    for pattern, said in _SAID_IN_RESULT:
        if re.search(pattern, piece, re.I):
            return said
    if _NEVER_REACHED.search(piece):
        return MODEL_NEVER_REACHED
    if denied := _DENIED_TOOL.search(piece):
        detail = f"The run was refused permission to use {denied[1]}"
        return replace(
            NO_USABLE_ERROR, detail=detail, checks=("the skill's allowed tools", _CHECK_LOG)
        )
    if _REACHED.search(piece):
        detail = "The model answered, so the run failed at a later step"
        return replace(NO_USABLE_ERROR, detail=detail, checks=(_CHECK_LOG,))
    return NO_USABLE_ERROR


def _without_json(message: str) -> str:
    """Of text that holds JSON, keep the words before a whole object and the message inside it."""
    if not _JSON_SLICE.search(message):
        return message
    before, brace, rest = message.partition("{")
    opens_cleanly = brace and '"' not in before and rest.lstrip().startswith('"')
    inner = _JSON_MESSAGE.search(message)
    return f"{before.rstrip(' [') if opens_cleanly else ''} {inner[1] if inner else ''}".strip()


def _kind(text: str, host: str) -> tuple[str, str]:
    for pattern, category, action in _KINDS:
        if re.search(pattern, text, re.I):
            theirs = category == "timeout" and (host or re.search(_THIRD_PARTY, text, re.I))
            return category, WAIT_API if theirs else action
    return "unknown", INVESTIGATE
