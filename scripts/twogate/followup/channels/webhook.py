"""A POST of JSON: our own form, or that of Slack, Discord or Telegram."""

import html
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from twogate.base.errors import SourceError
from twogate.base.http import Client
from twogate.base.settings import Settings
from twogate.base.text import escape_markdown
from twogate.followup.channels.address import Address, bearer, channel_key, variable_in
from twogate.followup.channels.message import Message, disarm, limit_in

_LIMITS = {"json": 16_000, "slack": 3_900, "discord": 2_000, "telegram": 4_096}
_HOSTS = {
    "hooks.slack.com": "slack",
    "discord.com": "discord",
    "discordapp.com": "discord",
    "api.telegram.org": "telegram",
}


@dataclass(frozen=True)
class Webhook:
    address: Address
    form: str  # "auto": told from the URL's host
    chat_id: str
    token_env: str
    limit: int
    timeout_s: float

    name = "webhook"

    @classmethod
    def read(cls, table: Settings) -> "Webhook":
        table.allow(("type", *Address.KEYS, "format", "chat_id", "token_env", "limit", "timeout"))
        return cls(
            Address.read(table),
            table.choice("format", ["auto", *_LIMITS], "auto"),
            str(table.values.get("chat_id", "")),
            variable_in(table, "token_env"),
            limit_in(table, _LIMITS["json"]),
            table.duration("timeout", 20),
        )

    @property
    def key(self) -> str:
        return channel_key("webhook", self.address.identity, self.chat_id)

    def check(self) -> None:
        self.address.check()
        if self._form() == "telegram" and not self._chat():
            remedy = 'Add chat_id = "...", or end the URL with ?chat_id=...'
            raise SourceError("Telegram needs a chat_id", remedy, self.address.where)
        bearer(self.token_env)

    def send(self, message: Message) -> None:
        self.check()
        client = Client(
            "the webhook",
            self.address.url,
            bearer(self.token_env),
            timeout_s=self.timeout_s,
            longest_wait_s=10,
        )
        client.post(json=self._body(message))

    def _body(self, message: Message) -> dict[str, Any]:
        form = self._form()
        limit = min(self.limit, _LIMITS[form])
        if form == "slack":
            text = message.fitted(limit, lambda line: html.escape(line, quote=False))
            return {"text": text, "mrkdwn": False, "link_names": False, "unfurl_links": False}
        if form == "discord":
            text = message.fitted(limit, escape_markdown)
            return {"content": text, "allowed_mentions": {"parse": []}}
        if form == "telegram":  # with no parse_mode it is plain text, which cannot be refused
            text = message.fitted(limit)
            return {"chat_id": self._chat(), "text": text, "disable_web_page_preview": True}
        return {"schema": 1, "text": message.fitted(limit), **_disarmed(dict(message.details))}

    def _form(self) -> str:
        if self.form != "auto":
            return self.form
        return _HOSTS.get(urlsplit(self.address.url).hostname or "", "json")

    def _chat(self) -> str:
        return self.chat_id or parse_qs(urlsplit(self.address.url).query).get("chat_id", [""])[0]


def _disarmed(value: Any) -> Any:
    """Returns JSON with each text made safe for a chat, into which a receiver may paste it."""
    if isinstance(value, dict):
        return {key: _disarmed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_disarmed(item) for item in value]
    return disarm(value) if isinstance(value, str) else value
