"""Adding `[[logs]]` and `[[spans]]` tables to a healthcheck."""

from twogate import sources
from twogate.base.errors import InputError
from twogate.base.reading import shown
from twogate.base.text import listed, one_line
from twogate.base.writing import Writer
from twogate.evidence.places import Tables
from twogate.home.healthcheck import parse_healthcheck
from twogate.home.locate import Home
from twogate.setup.add.draft import Section, extended_healthcheck


def add_evidence(home: Home, name: str, tables: Tables, writer: Writer) -> str:
    """Add the tables that the healthcheck lacks, and return a sentence about what it will read."""
    path = home.healthcheck(name)

    def extended(text: str) -> str:
        if not text:
            raise InputError(f"there is no healthcheck '{name}'", "Give its SOURCE as well.")
        healthcheck = parse_healthcheck(text, name, shown(path), home.root)
        if sources.is_fleet(healthcheck):
            problem = f"{name} is a fleet, whose runs hold their own errors"
            raise InputError(problem, "Leave out --logs and --spans.")
        had = [(key, t.values) for key in tables for t in healthcheck.settings.tables(key)]
        new = [(key, t) for key, each in tables.items() for t in each if (key, t) not in had]
        section = Section("Logs and spans", evidence=new)
        return extended_healthcheck(text, shown(path), [section]) if new else text

    writer.update(path, extended)
    places = [str(t.get("path") or t["url"]) for each in tables.values() for t in each]
    return one_line(f"During trouble, {name} will read {listed(places)}.")
