"""One small interface to a language model, which is asked only to judge or to write.

Every reply, whoever gave it, is checked against the request's schema before anything uses it.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from twogate.base.secrets import mask
from twogate.base.text import one_line

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
_MOST_OPENINGS = 50  # places at which a reply's JSON is looked for


@dataclass(frozen=True)
class Request:
    purpose: str  # score, judge, eval, draft, rubric, patch or review
    subject: str
    instructions: str
    material: str
    schema: Mapping[str, Any]
    max_tokens: int = 2048  # thinking counts against this
    about: str = ""  # what an answer depends on, when that is less than all of the material

    @property
    def id(self) -> str:
        """A name that changes with the material, so that an answer fits nothing else."""
        digest = hashlib.sha256((self.about or self.material).encode(errors="replace"))
        return f"{self.purpose}-{self.subject}-{digest.hexdigest()[:10]}"

    @property
    def instructions_with_schema(self) -> str:
        """The instructions and the schema, for a back end that may not enforce one."""
        wanted = f"Reply with one JSON object that fits this schema:\n{json.dumps(self.schema)}"
        return f"{self.instructions}\n\n{wanted}"


class NoAnswer(Exception):
    """The model refused, talked nonsense or, if `unreachable`, could not be asked."""

    def __init__(self, reason: str, *, unreachable: bool = False) -> None:
        self.reason, self.unreachable = one_line(mask(reason), 400).rstrip("."), unreachable
        super().__init__(self.reason)


class Model(Protocol):
    @property
    def name(self) -> str:
        """The name stored with each score, so that a new scorer is not taken for drift."""

    def reply(self, request: Request) -> Any:
        """The reply's text, or the JSON value if it came parsed. Raises NoAnswer."""


def ask(model: Model, request: Request) -> dict[str, Any]:
    """An answer that fits the request's schema. Raises NoAnswer."""
    reply = model.reply(request)
    if isinstance(reply, str) and not reply.strip():
        raise NoAnswer("the reply was empty")
    found = _objects_in(reply) if isinstance(reply, str) else [reply]
    if not found:
        raise NoAnswer("the reply held no JSON object")
    fitting = [value for value in found if not _misfit(value, request.schema, "the reply")]
    if not fitting:
        raise NoAnswer(_misfit(found[-1], request.schema, "the reply"))
    # One of two answers may be quoted from the material, and nothing says which.
    if any(value != fitting[0] for value in fitting):
        raise NoAnswer("the reply held several different answers")
    return dict(fitting[0])


def _objects_in(text: str) -> list[Any]:
    """The JSON objects in a reply, which may wrap them in a code fence or a sentence."""
    if text.lstrip().startswith("<think>"):
        text = text.partition("</think>")[2]
    found: list[Any] = []
    decoder, position = json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_OPENINGS):
        if (start := text.find("{", position)) < 0:
            break
        position = start + 1
        with suppress(ValueError, RecursionError):
            value, position = decoder.raw_decode(text, start)
            found.append(value)
    return found


def _misfit(value: Any, schema: Mapping[str, Any], name: str) -> str:
    """Why the value does not fit, or "". Knows only the keywords that our requests use."""
    if type(value) is not _TYPES[schema["type"]]:
        return f"{name} is not of type {schema['type']}"
    if value not in schema.get("enum", [value]):
        return f"{name} is not one of {', '.join(map(str, schema['enum']))}"
    inner: list[tuple[Any, Mapping[str, Any], str]] = []
    if isinstance(value, list):
        inner = [(item, schema["items"], f"an item of {name}") for item in value]
    elif isinstance(value, dict):
        if lacking := [key for key in schema["required"] if key not in value]:
            return f"{name} lacks '{lacking[0]}'"
        inner = [(value[key], part, f"'{key}'") for key, part in schema["properties"].items()]
    return next(filter(None, (_misfit(*part) for part in inner)), "")


class Waiting(Exception):
    """The agent has yet to answer. Nothing is recorded about the request."""


@dataclass
class Agent:
    """The agent that runs twogate, doing the model's part itself.

    A request with no answer yet is noted, to be printed. The agent then runs the command again.
    """

    answers: Mapping[str, Any]  # by the id of the request
    name: str = "agent"
    asked: dict[str, Request] = field(default_factory=dict)

    def reply(self, request: Request) -> Any:
        self.asked[request.id] = request
        if request.id not in self.answers:
            raise Waiting
        return self.answers[request.id]

    @property
    def unanswered(self) -> list[Request]:
        return [request for key, request in self.asked.items() if key not in self.answers]

    @property
    def unused(self) -> list[str]:
        return [key for key in self.answers if key not in self.asked]
