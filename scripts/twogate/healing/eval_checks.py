"""The checks in an eval, one a line, and how they are made from an operator's sentence."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from twogate.base.errors import did_you_mean
from twogate.base.text import one_line
from twogate.healing.output_checks import has_section

CHECK_FORMS = """contains: TEXT (in any case)
never contains: TEXT
matches: REGULAR EXPRESSION
never matches: REGULAR EXPRESSION
every item matches: REGULAR EXPRESSION (an item is a bullet or numbered entry)
section: TITLE
words: at most 300 (also characters, lines, items, links; at least N, exactly N, N to M)
format: json
judge: A STATEMENT THAT SHOULD BE TRUE OF THE OUTPUT"""

LINK = r"https?://\S+"
_BULLET = re.compile(r"(?:[-*+•◦▪]|\d+[.)])\s+\S")
_COUNTS: dict[str, Callable[[str], int]] = {
    "words": lambda text: sum(any(map(str.isalnum, word)) for word in text.split()),
    "characters": lambda text: len(text.strip()),
    "lines": lambda text: sum(bool(line.strip()) for line in text.splitlines()),
    "items": lambda text: len(list_items(text)),
    "links": lambda text: len(re.findall(LINK, text)),
}
_PATTERNS = ("matches", "never matches", "every item matches")
_KINDS = ("contains", "never contains", *_PATTERNS, "section", *_COUNTS, "format", "judge")
_BOUND = re.compile(
    r"(at least|at most|exactly|under|over|≥|≤|>=|<=|<|>)? ?(\d{1,9})"
    r"|(\d{1,9}) ?(?:to|-|–) ?(\d{1,9})"
)

_QUOTED = r"[\"“`']([^\"“”`]+)[\"”`']"
_CLAUSE_BREAK = re.compile(
    r"(?:,? and |,? but |[,;] )(?=[^\"“”`]*(?:[\"“`][^\"“”`]*[\"”`][^\"“”`]*)*$)"
)
_LEAD = r"(?:(?:it|the [\w-]+|every output|each output|output) )?(?:(?:must|should|always) )*"
_HAS = r"(?:has|have|contains?|includes?|lists?|is|be|stays?|uses?) "
_SAYS = r"(?:says?|contains?|mentions?|includes?|uses?) (?:the (?:word|phrase|text) )?"
_UNIT = r"(word|character|line|item|link|bullet)s?(?: long)?"
_BOUNDS = {
    "at most": "at most|no more than|no longer than",
    "under": "under|fewer than|less than|shorter than",
    "at least": "at least|no fewer than",
    "over": "over|more than",
    "exactly": "exactly",
}
# A whole clause must fit, since one more word ("unless", "rarely") can reverse its sense.
_FORMS = (
    *(
        (rf"(?:{_HAS})?(?:{words}) (\d+) {_UNIT}", rf"\2s: {bound} \1")
        for bound, words in _BOUNDS.items()
    ),
    (rf"(?:{_HAS})?(\d+)(?: to |-)(\d+) {_UNIT}", r"\3s: \1 to \2"),
    (rf"(?:never|not|does not|doesn't) {_SAYS}{_QUOTED}", r"never contains: \1"),
    (rf"{_SAYS}{_QUOTED}", r"contains: \1"),
    (rf"{_HAS}an? {_QUOTED} section", r"section: \1"),
    (rf"{_HAS}an? ((?-i:[A-Z])[\w;]*) section", r"section: \1"),
    (rf"{_HAS}(?:valid )?json", "format: json"),
    (
        rf"(?:every|each) (?:item|bullet|entry) (?:must |should )?{_HAS}an? (?:link|url)",
        "every item matches: " + LINK.replace("\\", "\\\\"),
    ),
)
_LONGEST = 500


@dataclass(frozen=True)
class Check:
    kind: str
    value: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.value}"

    @property
    def judged(self) -> bool:
        return self.kind == "judge"

    @property
    def literal(self) -> bool:
        """Whether every character of the value counts, so that Markdown must leave it alone."""
        return self.kind in _PATTERNS or self.kind.endswith("contains")


@dataclass(frozen=True)
class Eval:
    name: str
    sentence: str
    checks: tuple[Check, ...]
    outputs: int = 5  # how many of the latest it runs on
    share: float = 0.8  # of them that must pass every check
    prompt: str = ""  # if it has one, the skill is run on that, and kept outputs are not used
    files: tuple[str, ...] = ()  # that go with the prompt, in the skill's folder
    should_trigger: bool | None = None  # whether the prompt should make an agent use the skill

    @property
    def is_input(self) -> bool:
        """Whether it has a prompt, and asks more of it than that it triggers the skill or not."""
        return bool(self.prompt and (self.checks or self.should_trigger is None))

    def passes(self, passed: int, total: int) -> bool:
        return passed >= self.share * total - 1e-9


def parse_check(line: str) -> Check:
    """Read a line such as `words: under 300`. Raises ValueError, saying what is wrong."""
    kind, _, value = line.partition(":")
    kind, value = " ".join(kind.strip("*_ ").lower().split()), value.removeprefix("**").strip()
    if kind not in _KINDS:
        raise ValueError(f"'{one_line(kind, 40)}' is not a check. {did_you_mean(kind, _KINDS)}")
    if code := re.fullmatch(r"(`+)(?!`) ?(.+?) ?(?<!`)\1", value):
        value = code[2]
    elif len(value) > 2 and value[0] in '"“' and value[-1] in '"”' and kind not in _PATTERNS:
        value = value[1:-1]
    if not value or "\n" in value:
        raise ValueError(f"'{kind}' needs one line after its colon")
    if kind in _COUNTS:
        _bounds(value)
    elif kind == "format" and value.lower() != "json":
        raise ValueError("the only format is json")
    elif kind in _PATTERNS:
        try:
            re.compile(value)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"this is not a regular expression ({error})") from None
    return Check(kind, value)


def exact_failure(check: Check, output: str) -> str:
    """What was found instead, or "" when the output passes."""
    kind, value = check.kind, check.value
    if kind in _COUNTS:
        count, (least, most) = _COUNTS[kind](output), _bounds(value)
        return "" if least <= count <= most else f"found {count}"
    if kind == "section":
        return "" if has_section(output, value) else "not found"
    if kind == "format":
        return _not_json(output)
    pattern = re.compile(value, re.M) if kind in _PATTERNS else re.compile(re.escape(value), re.I)
    if kind == "every item matches":
        items = list_items(output)
        misses = [item for item in items if not pattern.search(item)]
        if misses:
            return f"{len(misses)} of {len(items)} do not, as '{one_line(misses[0], 60)}'"
        return "" if items else "found no items"
    found = pattern.search(output)
    if kind.startswith("never"):
        return f"found '{one_line(found[0], 60)}'" if found else ""
    return "" if found else "not found"


def list_items(text: str) -> list[str]:
    """The bullets and numbered entries, however indented. A nested one is part of its parent."""
    items: list[list[str]] = []
    open_at: int | None = None  # the indentation of the item being read
    for line in filter(str.strip, text.expandtabs(4).splitlines()):
        indent = len(line) - len(line.lstrip())
        if open_at is not None and indent > open_at:
            items[-1].append(line)
        elif _BULLET.match(line, indent):
            items.append([line[indent:]])
            open_at = indent
        else:
            open_at = None
    return ["\n".join(lines) for lines in items]


def _bounds(text: str) -> tuple[float, float]:
    found = _BOUND.fullmatch(text.lower().replace(",", ""))
    if not found or (found[3] and int(found[3]) > int(found[4])):
        raise ValueError(f"'{one_line(text, 40)}' is not a count such as 'at most 300' or '3 to 5'")
    if found[3]:
        return int(found[3]), int(found[4])
    word, count = found[1] or "exactly", int(found[2])
    if word in ("at least", "≥", ">=", "over", ">"):
        return count + (word in ("over", ">")), math.inf
    return (count, count) if word == "exactly" else (0, count - (word in ("under", "<")))


def _not_json(output: str) -> str:
    try:
        json.loads(output)
    except (ValueError, RecursionError):
        return "it is not JSON"
    return ""


def checks_from(sentence: str) -> tuple[Check, ...]:
    clauses = _CLAUSE_BREAK.split(sentence[:_LONGEST].rstrip(". "))
    found = [_exact(clause.strip()) for clause in clauses]
    # After a clause that was not understood, "and ..." may belong to it; a later "if" or
    # "unless" may qualify all that came before.
    if re.search(r"(?i)\b(?:unless|if|when|except|or|only)\b", re.sub(_QUOTED, "", sentence)):
        found = [None]
    understood = found[: found.index(None)] if None in found else found
    rest = [Check("judge", sentence)] if None in found or len(sentence) > _LONGEST else []
    return (*filter(None, understood), *rest)


def _exact(clause: str) -> Check | None:
    for pattern, written in _FORMS:
        if found := re.fullmatch(_LEAD + pattern, clause, re.IGNORECASE):
            try:
                return parse_check(re.sub(r"(?i)^bullets", "items", found.expand(written)))
            except ValueError:
                return None
    return None
