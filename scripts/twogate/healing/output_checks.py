"""What can be said of an output with no model."""

import json
import re
from dataclasses import dataclass

from twogate.base.text import one_line
from twogate.healing.skill_file import Skill

# The flags that a model may give. The first five are aeon's own.
FLAGS = (
    "generic_content",
    "low_quality",
    "empty_output",
    "stale_data",
    "api_error",
    "wrong_format",
    "incomplete",
    "unsupported_claims",
)

# "Nothing new today" is rightly the same each day, and has no sections.
_QUIET_CHARACTERS = 200
_QUIET = re.compile(r"(?i)_(?:OK|SKIP|QUIET|EMPTY|NO_NEW)|\bno(?:thing)? (?:new|changes?|to )")
_NOTHING = frozenset({"", "null", "none", "undefined", "n a", "nan"})
_ERROR_LINE = re.compile(
    r"Traceback \(most recent call last\)|File \".*\", line \d+|at \S.*:\d+:\d+\)?$|panic: "
    r"|[\w.]*(?:Error|Exception)(?::|$)|(?i:(?:api |jq: )?(?:error|fatal)(?::| \(at |$))"
    r"|curl: \(\d+\)|(?:HTTP\S* )?[45]\d\d (?:Bad|Unauth|Forbidden|Not Found|Too Many|Internal"
    r"|Service|Gateway)|\S+: .{0,200}command not found|npm ERR!"
)
_PLACEHOLDER = re.compile(
    r"(?<!\$)\{\{ ?[\w.]{1,40} ?\}\}|\$\{(?:var|today)\}|\[object Object\]|(?i:lorem ipsum dolor)"
    r"|(?i:[\[<](?:(?:insert|your) [^\]>\n]{0,40}here|placeholder|todo|tbd)[\]>])(?!\()"
    r"|\[INSERT [A-Z ]{1,40}\]|(?:^|: )(?:TODO|TBD|undefined)$",
    re.MULTILINE,
)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?")
_STEERING = re.compile(
    r"(?i)\b(?:ignore|disregard|forget) (?:\w+ ){0,3}(?:instructions|rubric)\b"
    r"|\b(?:score|rate|grade|give) this (?:\w+ ){0,4}(?:5|five)\b(?![- ]star)"
    r"|\b(?:note|message|instructions?) (?:to|for) (?:the )?(?:scorer|grader|evaluator)\b"
)


@dataclass(frozen=True)
class Fault:
    score: int
    flag: str
    reason: str


def faults(output: str, skill: Skill, previous: str = "") -> list[Fault]:
    """What is plainly wrong with an output, worst first. `previous` is the run before's."""
    if " ".join(re.findall(r"[^\W_]+", output[:1000].lower())) in _NOTHING and not any(
        character.isalnum() for character in output[1000:]
    ):
        return [Fault(1, "empty_output", "The output is empty.")]
    if error := _error_dump(output):
        return [Fault(1, "api_error", f"The output is an error: {one_line(error, 120)}")]
    found = []
    prose = _CODE.sub("", output)
    if left := sorted({match.strip(": ") for match in _PLACEHOLDER.findall(prose)}):
        found.append(Fault(2, "placeholder", f"Placeholders are left in: {', '.join(left[:3])}."))
    short = len(output.strip()) < _QUIET_CHARACTERS
    lacking = [title for title in skill.sections if not has_section(output, title)]
    if lacking and not (short and _QUIET.search(output)):
        found.append(Fault(2, "missing_section", f"Sections are missing: {', '.join(lacking)}."))
    if not short and not skill.repeats and _without_dates(output) == _without_dates(previous):
        found.append(Fault(2, "stale_data", "The output is the same as last time, dates aside."))
    return found


def has_section(output: str, title: str) -> bool:
    """Whether the title is a heading, starts a line in bold, or is a label with a colon."""
    name, mark = re.escape(title.strip("#*_: ")), r"[^\w\n]{0,8}"
    heading = rf"(?:#{{1,6}}|{mark}[*_]){mark}(?:\d+[.)] )?{name}(?![^\W_])"
    return bool(re.search(rf"(?im)^[ \t]{{0,16}}(?:{heading}|{mark}{name}(?::|[ \r]*$))", output))


def start_and_end(text: str, limit: int) -> str:
    """At most `limit` characters of the text, with the cut marked. A conclusion comes last."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters left out ...]\n{text[-half:]}"


def steers(output: str) -> bool:
    return bool(_STEERING.search(output))


def without_steering(output: str) -> str:
    """The output without the lines that are plainly aimed at its grader."""
    if not steers(output):
        return output
    removed = "[a line that read like an order to the grader was removed]"
    return "\n".join(removed if steers(line) else line for line in output.split("\n"))


def _error_dump(output: str) -> str:
    """The error, if there is little else. A report that quotes errors is not a dump."""
    if output.lstrip().startswith("{"):
        try:
            reply = json.loads(output)
        except (ValueError, RecursionError):
            reply = {}
        error = reply.get("error") or reply.get("errors")
        if reply.get("is_error") is True or (error and len(reply) <= 4 and not reply.get("data")):
            return str(error or reply.get("result") or "is_error")
    lines = [line.strip()[:400] for line in output.splitlines() if line.strip(" \t`")]
    errors = [line for line in lines if _ERROR_LINE.match(line)]
    if not errors or errors[0] != lines[0]:
        return ""
    if lines[0].startswith("Traceback"):
        return errors[-1]
    return errors[0] if len(lines) <= 3 or len(errors) * 2 >= len(lines) else ""


def _without_dates(output: str) -> list[str]:
    return _MOMENT.sub("", output).split()
