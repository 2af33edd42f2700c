"""What an aeon fleet declares: which skills are enabled, when they are due and what they need."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.front_matter import listed, read_front_matter
from twogate.base.reading import read_text, safe_name, shown
from twogate.base.text import one_line
from twogate.base.yaml_text import parse_yaml
from twogate.model.runs import version_of
from twogate.model.schedule import EXAMPLE, parse_cron
from twogate.model.signatures import hosts_in

CONFIG_FILE = "aeon.yml"
CHAIN = "chain:"
_SECTIONS = ("skills", "chains", "reactive")
_KEY = re.compile(r"""( *)["']?(\w[\w.:@+-]*?)["']? *:(?: |$)""")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_MODEL = re.compile(r"""^model *: *["']?([^\s"'#]+)""", re.M)
_UNSEEN_SCHEDULE = re.compile(r"""\bschedule *: *[^"\s]""")

_SECRET = re.compile(r"\b[A-Z][A-Z0-9_]{1,60}_(?:KEY|TOKEN|SECRET)\b")
# Nearly every skill names these, so sharing one says nothing.
_EVERYWHERE = re.compile(
    r"(?:www\.)?(?:github\.com|example\.(?:com|org|net))|localhost"
    r"|(?:GITHUB|GH|TELEGRAM_BOT|DISCORD_BOT|SLACK_BOT)_TOKEN|API_KEY"
)


@dataclass(frozen=True)
class Entry:
    """A skill or chain. A chain's members are enabled with it, and have no slots of their own."""

    enabled: bool
    schedule: str = ""
    needs: tuple[str, ...] = ()
    model: str = ""


class SkillFile(NamedTuple):
    """What a SKILL.md says that the skill depends on: other skills, hosts and secrets."""

    declared: tuple[str, ...] = ()
    mentioned: tuple[str, ...] = ()  # only named somewhere in its text
    version: str = ""


class Problem(NamedTuple):
    """Something in the file that keeps a skill from running as its author meant."""

    where: str
    skill: str
    enabled: bool
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.where}: {self.skill}: {self.problem}. {self.remedy}"


class _Block(NamedTuple):
    """The lines of one entry, which is how aeon's scheduler sees the file."""

    section: str
    name: str
    line: int
    text: str


class Config(NamedTuple):
    entries: Mapping[str, Entry]
    problems: tuple[Problem, ...]


def read_config(path: Path) -> Config:
    text, name = read_text(path, limits.STATE_FILE_BYTES), shown(path)
    blocks = _blocks(text)
    entries = _entries(parse_yaml(text, name), blocks, name)
    return Config(entries, tuple(_problems(blocks, entries, name)))


def problems(path: Path) -> tuple[Problem, ...]:
    """What is wrong in the `aeon.yml` at `path`. Raises InputError if it cannot be read at all."""
    return read_config(path).problems


def earlier_entries(text: str) -> Mapping[str, Entry] | None:
    """The entries of an old version of the file; None if it cannot be read.

    Versions differ in a line or two, so each entry is parsed only the first time that it is seen.
    """
    blocks = _blocks(text)
    document: dict[str, dict[Any, Any]] = {section: {} for section in _SECTIONS}
    try:
        for block in blocks:
            document[block.section] |= _parsed_block(block.text)
    except (InputError, TypeError, ValueError):
        blocks_suffice = False
    else:
        blocks_suffice = bool(document["skills"])
    try:
        model = _MODEL.search(text)
        whole = (
            {**document, "model": model and model[1]}
            if blocks_suffice
            else parse_yaml(text, CONFIG_FILE)
        )
        return _entries(whole, blocks, CONFIG_FILE)
    except InputError:
        return None


@lru_cache(maxsize=8192)
def _parsed_block(text: str) -> Any:
    return parse_yaml(text, CONFIG_FILE)


def _blocks(text: str) -> list[_Block]:
    found: list[tuple[str, str, int, list[str]]] = []
    section, indent, lines = "", 0, list[str]()
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.rstrip()) or line.lstrip().startswith("#"):
            continue
        key = _KEY.match(line)
        if key and not key[1]:
            section, indent, lines = key[2], 0, []
        elif key and section in _SECTIONS and len(key[1]) == (indent := indent or len(key[1])):
            found.append((section, key[2], number, lines := [line]))
        else:
            lines.append(line)
    return [_Block(section, name, line, "\n".join(lines)) for section, name, line, lines in found]


def _entries(document: Any, blocks: list[_Block], name: str) -> dict[str, Entry]:
    if not isinstance(document, dict) or not any(section in document for section in _SECTIONS):
        raise InputError("there is no 'skills:' section", "Name an aeon repository.", f"{name}:1")
    skills, chains, reactive = (_section(document, section, name) for section in _SECTIONS)
    # The scheduler takes an entry with no `enabled` as off if it is on one line, and else as on.
    spread_out = {
        block.name for block in blocks if block.section == "skills" and "\n" in block.text
    }
    entries = {skill: _entry(table, skill in spread_out) for skill, table in skills.items()}
    if isinstance(model := document.get("model"), str):
        entries = {
            s: replace(e, model=model) if e.enabled and not e.model else e
            for s, e in entries.items()
        }
    for skill in reactive:
        entries.setdefault(skill, Entry(enabled=True))
    for chain, table in chains.items():
        entry = entries[CHAIN + chain] = _entry(table, enabled=True)
        steps = table.get("steps") if isinstance(table, dict) else table
        for member in _members(steps) if entry.enabled else ():
            own = entries.get(member, Entry(enabled=False))
            own = own if own.enabled else replace(own, enabled=True, schedule="")
            entries[member] = replace(own, needs=(*own.needs, CHAIN + chain))
    return entries


def _section(document: Mapping[str, Any], section: str, name: str) -> dict[str, Any]:
    table = document.get(section) or {}
    if not isinstance(table, dict):
        remedy = 'Write each entry as in: digest: { enabled: true, schedule: "0 6 * * *" }'
        raise InputError(f"'{section}' is not a map of names", remedy, name)
    return {one_line(str(key)): value for key, value in table.items()}


def _entry(table: Any, enabled: bool) -> Entry:
    if not isinstance(table, dict):
        return Entry(enabled)
    enabled = str(table.get("enabled", enabled)).lower() == "true"
    schedule, model = (one_line(str(table.get(key) or "")) for key in ("schedule", "model"))
    return Entry(enabled, schedule, names(table.get("depends_on")), model)


def names(written: Any) -> tuple[str, ...]:
    """A list of names, or one text of them with commas between."""
    items = written.split(",") if isinstance(written, str) else written
    if not isinstance(items, list):
        return ()
    return tuple(name for item in items if isinstance(item, str) and (name := one_line(item)))


def _members(steps: Any) -> Iterator[str]:
    for step in steps if isinstance(steps, list) else [steps]:
        if isinstance(step, dict):
            yield from _members(step.get("skill"))
            yield from _members(step.get("parallel"))
        elif isinstance(step, str):
            yield one_line(step)


def _problems(blocks: list[_Block], entries: Mapping[str, Entry], name: str) -> Iterator[Problem]:
    last = {(block.section, block.name): block for block in blocks}
    for block in blocks:
        skill = CHAIN * (block.section == "chains") + block.name
        entry, winner = entries.get(skill, Entry(enabled=False)), last[block.section, block.name]
        if block is winner:
            faults = list(_schedule_faults(block, entry))
        else:
            faults = [
                (f"it is given again on line {winner.line}, which wins", "Delete one of them.")
            ]
        for problem, remedy in faults:
            yield Problem(f"{name}:{block.line}", skill, entry.enabled, problem, remedy)


def _schedule_faults(block: _Block, entry: Entry) -> Iterator[tuple[str, str]]:
    try:
        has_slots = parse_cron(entry.schedule, "aeon-or") is not None
    except ValueError as error:
        yield str(error), EXAMPLE
        return
    if has_slots and _UNSEEN_SCHEDULE.search(_COMMENT.sub("", block.text)):
        problem = "aeon's scheduler sees only a schedule in double quotes, so this one never runs"
        yield problem, f'Write schedule: "{entry.schedule}".'


def dialect_of(root: Path) -> str:
    """Today's scheduler, unless the repository holds the older one, which was in the workflow."""
    is_old = (root / ".github/workflows/messages.yml").exists()
    return "aeon" if is_old and not (root / "scripts/cron-due.sh").exists() else "aeon-or"


def read_skill_file(root: Path, skill: str) -> SkillFile:
    """What the skill's SKILL.md says; nothing, if it is missing or unreadable."""
    try:
        text = read_text(root / "skills" / safe_name(skill) / "SKILL.md", limits.STATE_FILE_BYTES)
    except InputError:
        return SkillFile()
    named = [*hosts_in(text), *_SECRET.findall(text)]
    mentioned = (name for name in dict.fromkeys(named) if not _EVERYWHERE.fullmatch(name))
    return SkillFile(tuple(_declared(text)), tuple(mentioned), version_of(text))


def _declared(text: str) -> Iterator[str]:
    front = read_front_matter(text)
    for fields, key in product((front.fields, front.metadata), ("depends_on", "requires")):
        # `requires` marks an optional secret with a question mark.
        declared = (one_line(name).rstrip("?") for name in listed(fields.get(key)))
        yield from (name for name in declared if not _EVERYWHERE.fullmatch(name))
