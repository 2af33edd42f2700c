"""`references/baselines.md`: the operator's tables, then all that a refresh has learned."""

from twogate.documents.baselines.layout import template
from twogate.documents.baselines.reading import BaselinesFile, parse_baselines

__all__ = ["BaselinesFile", "parse_baselines", "template"]
