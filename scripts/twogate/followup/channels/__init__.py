"""Where notifications go. Each module reads one type of `[[notify]]` table.

Reading a table raises InputError and touches nothing. Sending raises TwogateError.
"""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from twogate.base.errors import InputError
from twogate.base.settings import Settings
from twogate.followup.channels.address import Address
from twogate.followup.channels.alertmanager import Alertmanager
from twogate.followup.channels.apprise_service import AppriseService
from twogate.followup.channels.command import Command
from twogate.followup.channels.webhook import Webhook
from twogate.model.series import Healthcheck

__all__ = ["Alertmanager", "Channel", "Command", "channels_of", "deadman_of"]

Channel: TypeAlias = Command | Webhook | AppriseService | Alertmanager

_TYPES = ("command", "webhook", "alertmanager", "apprise")
_DEADMAN_VARIABLE = "TWOGATE_DEADMAN_URL"


def channels_of(
    healthcheck: Healthcheck, root: Path | None = None, faults: list[InputError] | None = None
) -> list[Channel]:
    """Returns the healthcheck's channels, then those that the environment gives every target.

    `root` is the folder that holds `memory/`, if that is not the healthcheck's own. Given `faults`,
    the error of a faulty table is added to them and not raised.
    """

    @contextmanager
    def noting_fault() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if faults is None:
                raise
            faults.append(error)

    root, channels = root or healthcheck.root, []
    with noting_fault():
        for table in healthcheck.settings.tables("notify"):
            with noting_fault():
                channels.append(_channel(table, healthcheck.root, root))
    for kind in _TYPES:
        variable = f"TWOGATE_NOTIFY_{kind.upper()}"
        if os.environ.get(variable, "").strip():
            with noting_fault():
                channels.append(_channel(_table_for(kind, variable), Path.cwd(), root))
    return channels


def deadman_of(healthcheck: Healthcheck) -> Address | None:
    if "deadman" in healthcheck.settings:
        table = healthcheck.settings.table("deadman")
        table.allow(Address.KEYS)
        return Address.read(table)
    if os.environ.get(_DEADMAN_VARIABLE, "").strip():
        return Address.read(Settings({"url_env": _DEADMAN_VARIABLE}, _DEADMAN_VARIABLE))
    return None


def _channel(table: Settings, folder: Path, root: Path) -> Channel:
    match table.choice("type", _TYPES):
        case "command":
            return Command.read(table, folder)
        case "webhook":
            return Webhook.read(table)
        case "alertmanager":
            return Alertmanager.read(table)
    return AppriseService.read(table, root)


def _table_for(kind: str, variable: str) -> Settings:
    values: dict[str, Any] = {"url_env": variable}
    if kind == "command":
        try:
            values = {"command": shlex.split(os.environ[variable])}
        except ValueError as error:
            raise InputError(str(error).lower(), "Close the quote.", variable) from None
    return Settings({"type": kind, **values}, variable)
