"""Drafting a healthcheck from what a team already owns: dashboards, alert rules and objectives."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.reading import parse_json, read_text, shown
from twogate.base.yaml_text import parse_yaml
from twogate.setup.add.imports import alerts, grafana, objectives
from twogate.setup.add.imports.queries import Importer, at

Document = dict[str, Any]

_FORMS = (
    (grafana.is_dashboard, grafana.read_dashboards),
    (alerts.has_rules, alerts.read_rules),
    (objectives.is_sloth, objectives.read_sloth),
    (objectives.is_openslo, objectives.read_openslo),
    (objectives.is_pyrra, objectives.read_pyrra),
)
_JSON_SIGNS = re.compile(r'"(panels|elements|groups|slos|apiVersion)"\s*:\s*[\[{"]')
_INNER_SIGNS = re.compile(r'(?m)"(panels|elements|groups)"\s*:|^(groups|slos):')
_HELM = re.compile(r"""\{\{-? ?(`|include "|[^{}\n]*(?<![\w])\.(Values|Release|Chart|Files)\.)""")
_NEXT_DOCUMENT = re.compile(r"(?<=[\r\n])(?=---(?:\s|$))")


class NothingToImportError(InputError):
    """A YAML file is sound, but holds nothing that `add` knows."""


def read_documents(source: str) -> list[Document]:
    """What a file holds that can be imported. Empty for any other source."""
    path = Path(source).expanduser()
    is_yaml = path.suffix.lower() in (".yml", ".yaml", ".rules") and path.name != "aeon.yml"
    if "://" in source or not (is_yaml or path.suffix.lower() == ".json") or not path.is_file():
        return []
    text = read_text(path) if is_yaml or path.stat().st_size <= limits.DOCUMENT_BYTES else ""
    if not is_yaml and not _JSON_SIGNS.search(text):
        return []
    if helm := _HELM.search(re.sub(r"(?m)^[ \t]*#.*$", "", text)):
        where = f"{shown(path)}:{helm.string.count(chr(10), 0, helm.start()) + 1}"
        raise InputError("is a Helm template", "Give the output of `helm template`.", where)
    try:
        found = list(_documents(text, shown(path), is_yaml))
    except InputError:
        # A JSON file may as well hold samples, which are not this reader's to refuse.
        if is_yaml or '"targets"' in text or '"expr"' in text:
            raise
        return []
    if is_yaml and not found:
        problem = "holds no Prometheus alert rules, no dashboard and no objectives"
        raise NothingToImportError(problem, "See `twogate add -h`.", shown(path))
    return found


def import_documents(documents: Sequence[Document], importer: Importer) -> None:
    for is_of_form, read in _FORMS:
        if own := list(filter(is_of_form, documents)):
            read(own, importer)
    importer.finish()


def _documents(text: str, where: str, is_yaml: bool) -> Iterator[Document]:
    """Yields the documents of a known form, including those in a ConfigMap or the like."""
    line = 1
    for piece in _NEXT_DOCUMENT.split(text) if is_yaml else [text]:
        for each in _listed(
            parse_yaml(piece, where, line) if is_yaml else parse_json(piece, where)
        ):
            yield from filter(_is_known, [each])
            data = at(each, "data") if each.get("kind") == "ConfigMap" else None
            files = data if isinstance(data, dict) else {"spec.json": at(each, "spec", "json")}
            for name, inner in files.items():
                if isinstance(inner, str) and _INNER_SIGNS.search(inner):
                    is_json = inner.lstrip().startswith("{")
                    yield from _documents(inner, f"{where}, in {name}", not is_json)
        line += len(piece.splitlines())


def _listed(parsed: object) -> list[Document]:
    """The documents in one document, a list of them, or the list that kubectl prints."""
    items = at(parsed, "items") or parsed
    return [
        each for each in (items if isinstance(items, list) else [items]) if isinstance(each, dict)
    ]


def _is_known(document: Document) -> bool:
    return any(is_of_form(document) for is_of_form, _ in _FORMS)
