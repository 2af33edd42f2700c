"""Models that are asked over HTTP."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from twogate.base import limits
from twogate.base.errors import SourceError
from twogate.base.http import Client, HttpError
from twogate.base.secrets import secret
from twogate.healing.llm import NoAnswer, Request

ANTHROPIC_URL = "https://api.anthropic.com"
ANTHROPIC_MODEL = "claude-haiku-5-5"
_ANTHROPIC_VERSION = "2026-10-21"  # refuses `temperature`, `top_p` and `top_k`
OPENAI_URL = "https://api.openai.com/v1"
_SMALLEST_CONTEXT = 1000  # tokens; a lower count is a server that leaves out what it had cached


class BadRequest(NoAnswer):
    """The server would not take this request, though it may take another."""


@dataclass(frozen=True)
class Server:
    url: str
    key_env: str  # empty: the server needs no key
    timeout_s: float

    def key(self) -> str:
        try:
            return secret(self.key_env) if self.key_env else ""
        except SourceError as error:
            raise NoAnswer(str(error), unreachable=True) from None

    def post(self, path: str, body: Mapping[str, Any], headers: Mapping[str, str]) -> Any:
        client = Client(
            "the model", self.url, headers, self.timeout_s, reply_bytes=limits.STATE_FILE_BYTES
        )
        try:
            reply = client.post(path, json=body, repeatable=True)
        except HttpError as error:
            failure = BadRequest if error.status in (400, 413, 422) else NoAnswer
            raise failure(str(error), unreachable=True) from None
        try:
            return reply.json()
        except HttpError as error:  # a gateway can answer 200 with nothing
            raise NoAnswer(error.problem) from None


@dataclass(frozen=True)
class Anthropic:
    """The Anthropic Messages API."""

    name: str
    server: Server

    def reply(self, request: Request) -> Any:
        body = {
            "model": self.name,
            "max_tokens": request.max_tokens,
            "system": request.instructions,
            "messages": [{"role": "user", "content": request.material}],
            "output_config": {"format": {"type": "json_schema", "schema": request.schema}},
        }
        headers = {"anthropic-version": _ANTHROPIC_VERSION}
        if key := self.server.key():
            headers["x-api-key"] = key
        path = "messages" if self.server.url.rstrip("/").endswith("/v1") else "v1/messages"
        message = self.server.post(path, body, headers)
        try:
            stop = message["stop_reason"]
            if stop != "end_turn":  # a refusal comes with status 200
                raise NoAnswer("the model refused" if stop == "refusal" else f"cut short ({stop})")
            return "".join(block["text"] for block in message["content"] if block["type"] == "text")
        except (KeyError, TypeError):
            raise NoAnswer("the server's answer is not a message") from None


@dataclass(frozen=True)
class OpenAI:
    """Any server with OpenAI's chat completions, such as llama.cpp, vLLM, Ollama or a gateway."""

    name: str
    server: Server

    def reply(self, request: Request) -> Any:
        completion = self._complete(request)
        try:
            _require_whole_prompt(request, (completion.get("usage") or {}).get("prompt_tokens"))
            choice = completion["choices"][0]
            message, stop = choice["message"], choice.get("finish_reason")
            if message.get("refusal") or stop == "content_filter":
                raise NoAnswer("the model refused")
            if stop == "length":
                raise NoAnswer("cut short (length)")
            content = message.get("content") or ""
            if isinstance(content, list):
                return "".join(part["text"] for part in content if part["type"] == "text")
            return content
        except (LookupError, TypeError, AttributeError):
            raise NoAnswer("the server's answer is not a chat completion") from None

    def _complete(self, request: Request) -> Any:
        schema = {"name": request.purpose, "schema": request.schema, "strict": True}
        body = {
            "model": self.name,
            "messages": [
                {"role": "system", "content": request.instructions_with_schema},
                {"role": "user", "content": request.material},
            ],
            "max_completion_tokens": request.max_tokens,
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        headers = {"Authorization": f"Bearer {key}"} if (key := self.server.key()) else {}
        while True:
            try:
                return self.server.post("chat/completions", body, headers)
            except BadRequest as refusal:
                # Older servers know neither field. Each is given up once, when it is named.
                said = refusal.reason
                if "max_completion_tokens" in said and "max_completion_tokens" in body:
                    body["max_tokens"] = body.pop("max_completion_tokens")
                elif ("response_format" in said or "schema" in said) and "response_format" in body:
                    del body["response_format"]
                else:
                    raise


def _require_whole_prompt(request: Request, tokens_read: object) -> None:
    """Raise NoAnswer if the server read fewer tokens than we sent words, as Ollama may."""
    words = len(request.material.split())
    if isinstance(tokens_read, int) and _SMALLEST_CONTEXT <= tokens_read < words:
        read = f"the server read only {tokens_read} tokens of a prompt of {words} words"
        raise NoAnswer(f"{read}; raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH)")
