"""Secrets come from the environment, and are hidden in whatever is shown or stored."""

import base64
import os
import re
from collections.abc import Iterable
from functools import cache
from urllib.parse import unquote

from twogate.base.errors import SourceError
from twogate.base.text import mask_tokens

_SECRET_NAME = re.compile(
    r"(?i)(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|WEBHOOK"
    r"|_(?:KEY|PASS|PAT|PWD|AUTH|DSN)$|(?-i:[a-z](?:Key|Pass|Pwd))$|^TWOGATE_.*_URL$)"
    r"(?!.*_(?:FILE|PATH|DIR)$)"
)
# A password that is only a word, as in postgres://app:postgres@db, also names components.
_PASSWORD_IN_URL = re.compile(r"[\w+:]{1,40}://[^\s/:@]*:(?![a-z_-]+@|\d+/)(\S+)@")
_NAMING_SETTING = re.compile(r"""_env["']?\s*=\s*(\[[^\]]*\]|"[^"\n]*"|'[^'\n]*')""")
# Hiding a short word or number, such as "true" or "8080", would garble ordinary text.
_TOO_COMMON = re.compile(r".{0,4}|[A-Za-z]{,7}|[\d.]{,7}|-----.*-----")
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_handed_out: set[str] = set()


def secret(variable: str, where: str = "") -> str:
    """The value of an environment variable, which `mask` hides from then on."""
    value = os.environ.get(variable, "").strip()
    if not value:
        problem = f"the environment variable {mask_tokens(variable)} is not set"
        raise SourceError(problem, "Export it and run again.", where)
    _handed_out.update(_parts(value))
    return value


def hide_named_in(configuration: str) -> None:
    """Have `mask` hide each variable that a setting such as `url_env` names in this text.

    They are hidden whether or not this command uses them, since an error may quote any of them.
    """
    for names in _NAMING_SETTING.findall(configuration):
        _handed_out.update(_values(re.findall(r"\w+", names)))


def mask(text: str) -> str:
    """Hide each known secret, as it is or encoded, and whatever else looks like a credential.

    Call it before the text is cut, since half of a secret cannot be recognised.
    """
    for value in sorted(_handed_out | _in_environment(), key=len, reverse=True):
        if len(value) <= len(text):
            text = _spellings(value).sub("***", text)
    return mask_tokens(text)


@cache
def _in_environment() -> set[str]:
    passed_on = re.findall(r"\w+", os.environ.get("TWOGATE_PASS_ENV", ""))
    named = _values([*filter(_SECRET_NAME.search, os.environ), *passed_on])
    in_urls = filter(None, map(_PASSWORD_IN_URL.match, os.environ.values()))
    return named.union(*(_parts(unquote(found[1])) for found in in_urls))


def _values(variables: Iterable[str]) -> set[str]:
    return {part for name in variables for part in _parts(os.environ.get(name, ""))}


def _parts(value: str) -> set[str]:
    """The value and each of its lines, which may be printed indented or joined."""
    parts = map(str.strip, (value, *value.splitlines()))
    return {part for part in parts if not _TOO_COMMON.fullmatch(part)}


@cache
def _spellings(value: str) -> re.Pattern[str]:
    """Matches the value with any of its characters escaped, or all of it in Base64."""
    raw = value.encode(errors="replace")
    # Base64 depends on where the value starts, as in `user:password`. The characters at each end
    # also hold bits of its neighbours, so they are left out.
    in_base64 = (
        base64.b64encode(bytes(shift) + raw)[(0, 2, 3)[shift] : (shift + len(raw)) * 4 // 3]
        for shift in range(3)
    )
    escaped = "".join(map(_escapes, value))
    return re.compile("|".join([escaped, *(re.escape(form.decode()) for form in in_base64)]))


def _escapes(character: str) -> str:
    """A pattern for one character as a URL, JSON, a shell or HTML writes it, even twice over."""
    if character.isascii() and character.isalnum():
        return character
    code, plain = ord(character), re.escape(character)
    raw = character.encode(errors="replace")
    in_url = "".join(rf"(?:%(?:25)?|\\{{1,2}}x){byte:02x}" for byte in raw)  # or as Python's bytes
    units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
    in_json = "".join(rf"\\{{1,2}}u{unit}" for unit in units)
    in_html = f"&(?:#0*{code}|#x0*{code:x}|{_ENTITIES.get(character, f'#{code}')});"
    forms = [f"(?i:{in_url}|{in_json}|{in_html})", rf"\\{{0,3}}{plain}"]
    if character in _SHORT_ESCAPES:
        forms.append(rf"\\{{1,2}}{_SHORT_ESCAPES[character]}")
    if character == " ":
        forms.append(r"\+")
    return f"(?:{'|'.join(forms)})"
