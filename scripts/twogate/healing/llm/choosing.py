"""Which model to ask: from the command line, the `[model]` table or the environment."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from twogate.base.http import is_http_url
from twogate.base.settings import Settings
from twogate.healing.llm import Model, servers
from twogate.healing.llm.command import Command
from twogate.healing.llm.servers import Server

TYPES = ("anthropic", "openai", "command", "none")
NO_MODEL = "no model is set (see --ask, --model-url, --model-command or ANTHROPIC_API_KEY)"

_KEYS = ("type", "name", "repair_name", "url", "key_env", "command", "timeout")
_BACK_END = ("type", "url", "command")
_VARIABLES = {
    "type": "TWOGATE_MODEL_TYPE",
    "name": "TWOGATE_MODEL",
    "url": "TWOGATE_MODEL_URL",
    "command": "TWOGATE_MODEL_COMMAND",
}
_KEY_VARIABLE = "TWOGATE_MODEL_KEY"
_TIMEOUT_S, _REPAIR_TIMEOUT_S = 60, 300


def choose_model(
    table: Settings, root: Path, flags: Mapping[str, str], *, repairing: bool = False
) -> Model | None:
    """The model from the first of flags, table and environment to name a back end, or None."""
    table.allow(_KEYS)
    found = {key: value for key, name in _VARIABLES.items() if (value := os.environ.get(name))}
    given = Settings({key: value for key, value in flags.items() if value}, "the command line")
    places = {key: _VARIABLES[key] for key in found}
    layers = [given, table, Settings(found, table.where or "the environment", places)]
    last = next((n for n, layer in enumerate(layers) if any(k in layer for k in _BACK_END)), 2)
    settings = layers[last]
    for layer in reversed(layers[:last]):
        settings = settings.overlaid(layer)
    name = settings.text("name", "")
    if repairing and "name" not in given:
        name = settings.text("repair_name", name)
    timeout_s = settings.duration("timeout", _REPAIR_TIMEOUT_S if repairing else _TIMEOUT_S)
    if timeout_s <= 0:
        raise settings.error("timeout", "the timeout must be above zero", 'Write timeout = "60s".')
    kind = settings.choice("type", TYPES, _implied_type(settings, name))
    if kind == "anthropic":
        url = _url(settings, os.environ.get("ANTHROPIC_BASE_URL") or servers.ANTHROPIC_URL)
        server = Server(url, _key_env(settings, "ANTHROPIC_API_KEY"), timeout_s)
        return servers.Anthropic(name or servers.ANTHROPIC_MODEL, server)
    if kind == "openai":
        if not name:
            remedy = 'Write name = "..." under [model], or pass --model.'
            raise settings.error("name", "an OpenAI-compatible server needs a model's name", remedy)
        usual = os.environ.get("OPENAI_BASE_URL") or servers.OPENAI_URL
        url = _url(settings, usual)
        # OpenAI's own key must not reach another vendor's server by default.
        is_usual = url == servers.OPENAI_URL or (url == usual and os.environ.get("OPENAI_API_KEY"))
        key_env = _key_env(settings, "OPENAI_API_KEY" if is_usual else "")
        return servers.OpenAI(name, Server(url, key_env, timeout_s))
    if kind == "command":
        words = command_words(settings, "command", 'Write command = "claude -p".')
        return Command(words, root if layers[last] is table else Path.cwd(), name, timeout_s)
    return None


def _implied_type(settings: Settings, name: str) -> str:
    if "command" in settings:
        return "command"
    if "url" in settings:
        return "openai"
    if not name:
        has_key = "key_env" in settings or os.environ.get("ANTHROPIC_API_KEY", "").strip()
        return "anthropic" if has_key else "none"
    return "anthropic" if name.startswith("claude") else _type_for_other(settings)


def _type_for_other(settings: Settings) -> str:
    if os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL"):
        return "openai"
    remedy = "Give its url (--model-url), its command (--model-command) or its type."
    raise settings.error("name", "nothing says where this model runs", remedy)


def _url(settings: Settings, default: str) -> str:
    url = settings.text("url", default).rstrip("/")
    if not is_http_url(url):
        remedy = "Write it as http://localhost:8080/v1."
        raise settings.error("url", "the model's address is not an HTTP URL", remedy)
    return url


def _key_env(settings: Settings, default: str) -> str:
    return settings.text("key_env", _KEY_VARIABLE if os.environ.get(_KEY_VARIABLE) else default)


def command_words(settings: Settings, key: str, remedy: str) -> tuple[str, ...]:
    """A command, written as one string or as a list of words."""
    written = settings.values.get(key)
    try:
        words = shlex.split(written) if isinstance(written, str) else settings.texts(key)
    except ValueError:
        words = []
    if not words:
        raise settings.error(key, "the command is missing, or has an unclosed quote", remedy)
    return tuple(words)
