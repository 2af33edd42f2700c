"""Any server with OpenAI's chat completions: OpenAI itself, llama.cpp, vLLM, Ollama, a gateway."""

from dataclasses import dataclass
from typing import Any

from twogate.healing.llm import NoAnswer, Request
from twogate.healing.llm.server import BadRequest, Server

URL = "https://api.openai.com/v1"
_SMALLEST_CONTEXT = 1000  # tokens; a lower count is a server that leaves out what it had cached


@dataclass(frozen=True)
class OpenAI:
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
