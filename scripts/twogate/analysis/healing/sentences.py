"""From an operator's sentence to checks, with no model. What is not plainly exact is judged."""

import re

from twogate.analysis.healing.checks import LINK, Check, parse_check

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
