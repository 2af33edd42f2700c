"""Loading YAML that someone else wrote: plain values only, within limits."""

from typing import Any

import yaml

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.text import one_line

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse_yaml(text: str, name: str, line: int = 1) -> Any:
    """The value in `text`, which starts at `line` of the file `name`. Raises InputError.

    This is YAML 1.1: a bare `on` is True, and a bare date is a `datetime.date`.
    """
    try:
        _refuse_excess(text, name, line)
        return yaml.load(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem, line = error.problem, line + (mark.line if mark else 0)
    except yaml.reader.ReaderError as error:
        problem, line = error.reason, line + text.count("\n", 0, error.position)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        problem = str(error)  # a value that looks like a date or number and is not, or a bad tag
    remedy = "Fix that line; quote a value that holds ': ' or starts with '*'."
    raise InputError(f"invalid YAML ({one_line(str(problem), 120)})", remedy, f"{name}:{line}")


def _refuse_excess(text: str, name: str, line: int) -> None:
    """Measure the document as it would be with its aliases written out, without building it."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the values in each, and its depth
    # For each open collection: its anchor, the count before it, and the deepest level inside.
    inside: list[tuple[str | None, int, int]] = []
    values = 0
    for event in yaml.parse(text, _LOADER):
        deepest = len(inside)
        if isinstance(event, yaml.CollectionStartEvent):
            values, deepest = values + 1, deepest + 1
            inside.append((event.anchor, values - 1, deepest))
            # Until it closes, an alias to it would make it hold itself.
            anchors[event.anchor] = 1, limits.NESTING + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, deepest = inside.pop()
            anchors[anchor] = values - before, deepest - len(inside)
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
            values, deepest = values + size, deepest + depth
        else:
            values += 1
        if inside and deepest > inside[-1][2]:
            inside[-1] = (*inside[-1][:2], deepest)
        if deepest > limits.NESTING or values > limits.YAML_VALUES:
            problem = (
                f"the YAML is nested over {limits.NESTING} levels deep"
                if deepest > limits.NESTING
                else f"the YAML holds over {limits.YAML_VALUES:,} values, counting its aliases"
            )
            where = f"{name}:{line + (event.start_mark.line if event.start_mark else 0)}"
            raise InputError(problem, "Simplify it.", where)
