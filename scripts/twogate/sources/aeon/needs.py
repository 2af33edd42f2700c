"""What a skill depends on, as its `SKILL.md` declares it or names it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from twogate.analysis.fleet.signatures import hosts_in
from twogate.errors import InputError
from twogate.sources.aeon.config import names
from twogate.system import limits
from twogate.system.reading import read_text, safe_name
from twogate.system.yaml_text import parse_yaml

# Only these keys are parsed: a description with a colon in it often spoils the rest as YAML.
_DECLARED = re.compile(r"^( *)(?:depends_on|requires) *:(.*(?:\n *- .*)*)", re.M)
_SECRET = re.compile(r"\b[A-Z][A-Z0-9_]{1,60}_(?:KEY|TOKEN|SECRET)\b")
# Nearly every skill names these, so sharing one says nothing.
_EVERYWHERE = re.compile(
    r"(?:www\.)?(?:github\.com|example\.(?:com|org|net))|localhost"
    r"|(?:GITHUB|GH|TELEGRAM_BOT|DISCORD_BOT|SLACK_BOT)_TOKEN|API_KEY"
)


def needs_of(root: Path, skill: str) -> tuple[str, ...]:
    """Skills, hosts and secrets. A file that is missing or unreadable names none."""
    try:
        text = read_text(root / "skills" / safe_name(skill) / "SKILL.md", limits.STATE_FILE_BYTES)
    except InputError:
        return ()
    named = [*hosts_in(text), *_SECRET.findall(text)]
    return (*_declared(text), *(name for name in named if not _EVERYWHERE.fullmatch(name)))


def _declared(text: str) -> Iterator[str]:
    front_matter = text.partition("\n---")[0] if text.startswith("---") else ""
    for declared in _DECLARED.finditer(front_matter):
        with suppress(InputError):
            # `requires` marks an optional secret with a question mark.
            written = parse_yaml(declared[2].replace("?", ""), "SKILL.md")
            yield from (name for name in names(written) if not _EVERYWHERE.fullmatch(name))
