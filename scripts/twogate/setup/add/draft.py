"""A healthcheck that is yet to be written, and its Markdown."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, count

import tomli_w

from twogate.base.markdown import Document, Edit
from twogate.base.text import escape_markdown, listed
from twogate.base.toml_blocks import toml_fences
from twogate.model.conditions import Condition
from twogate.sources.guess import Draft

_FIRST_KEYS = ("type", "name", "kind", "component", "unit")
_MOST_NAMED = 12
_ABOUT_KINDS = (
    "Correct any `kind` that was guessed wrongly. Users feel traffic, errors, latency and",
    "availability, so trouble in one of those is a finding. So is a capacity that is full or",
    "filling. A resource only helps to explain a finding.",
)


@dataclass
class Section:
    """The tables that come from one convention or one file."""

    title: str = ""
    metrics: list[Draft] = field(default_factory=list)
    calls: list[Draft] = field(default_factory=list)
    changes: list[Draft] = field(default_factory=list)
    evidence: list[tuple[str, Draft]] = field(default_factory=list)  # `logs` or `spans`, each
    components: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.metrics or self.calls or self.changes or self.evidence)

    @property
    def named(self) -> str:
        return listed(sorted(self.components), most=_MOST_NAMED)

    def lines(self) -> list[str]:
        lines = ["", f"## {escape_markdown(self.title)}"] if self.title else []
        if self.components:
            lines += ["", f"When this was written, it covered {escape_markdown(self.named)}."]
        headed = {"[[metric]]": self.metrics, "[[calls]]": self.calls, "[[changes]]": self.changes}
        tables = [(header, table) for header, each in headed.items() for table in each]
        return [*lines, "", *_block(tables + [(f"[[{key}]]", t) for key, t in self.evidence])]


@dataclass
class Plan:
    """What `add` found. `left_out` and `advice` hold whole sentences."""

    sections: list[Section] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    calls_advice: list[str] = field(default_factory=list)  # needless beside logs or spans
    thresholds: list[tuple[str, Condition]] = field(default_factory=list)  # by metric
    taken: set[str] = field(default_factory=set)  # the names of metrics, in lower case

    @property
    def metrics(self) -> list[Draft]:
        return [table for section in self.sections for table in section.metrics]

    def claim(self, *names: str) -> str:
        """Takes and returns the first of these names that is free, or the last with a number."""
        numbered = (f"{names[-1]}_{number}" for number in count(2))
        name = next(each for each in chain(names, numbered) if each.lower() not in self.taken)
        self.taken.add(name.lower())
        return name


def new_healthcheck(name: str, source: Mapping[str, object], sections: list[Section]) -> str:
    lines = [f"# {escape_markdown(name)}", "", "Say here what this is, and who feels it fail.", ""]
    lines += _block([("[source]", source)])
    if any(sections):
        lines += ["", *_ABOUT_KINDS]
    lines += [line for section in filter(None, sections) for line in section.lines()]
    return "\n".join(lines) + "\n"


def extended_healthcheck(text: str, where: str, sections: list[Section]) -> str:
    """The file with more blocks, right after its last."""
    document = Document(text, where)
    end = toml_fences(document)[-1].stop
    lines = [line for section in filter(None, sections) for line in section.lines()]
    return document.edited([Edit(end, end, lines)])


def _block(tables: Iterable[tuple[str, Mapping[str, object]]]) -> list[str]:
    lines: list[str] = []
    for header, table in tables:
        keys = [*(key for key in _FIRST_KEYS if key in table), *table]
        keys = sorted(dict.fromkeys(keys), key=lambda key: key == "query")
        lines += ["", header, *"\n".join(_pair(key, table[key]) for key in keys).split("\n")]
    return ["```toml", *lines[1:], "```"]


def _pair(key: str, value: object) -> str:
    """A line of TOML. A query goes in single quotes if it can, to need no backslashes."""
    if isinstance(value, Mapping):
        name = tomli_w.dumps({key: 0}).removesuffix("0\n")
        return f"{name}{{ {', '.join(_pair(*pair) for pair in value.items())} }}"
    if isinstance(value, list):
        return f"{key} = [{', '.join(_pair('a', each).removeprefix('a = ') for each in value)}]"
    if key == "query" and isinstance(value, str) and "```" not in value:
        if re.fullmatch(r"[ -&(-~]*", value):
            return f"{key} = '{value}'"
        if re.fullmatch(r"[ -&(-~\n]*", value):
            return f"{key} = '''\n{value}'''"
    return tomli_w.dumps({key: value}).rstrip("\n")
