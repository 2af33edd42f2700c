"""Keeping outside text as text, and printing numbers and commands for people."""

import html
import math
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

# The value of one field of a Markdown file's front matter.
FieldValue: TypeAlias = str | Sequence[str] | Mapping[str, str] | None

YES_OR_NO = dict.fromkeys(("yes", "true", "on", "1"), True)
YES_OR_NO |= dict.fromkeys(("no", "false", "off", "0"), False)
# Control characters, line separators and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = r"[\\`*|~\[\]]|<(?=[A-Za-z/!?])|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^#|#$"
# What cannot act as markup is left readable: a `[word]` that starts no link, and a lone star.
_HARMLESS = (
    r"(?<![!\]\[])(?!^\[[^]]{0,60}\]+$)(?:\[\[[a-z]{1,40}\]\]|"
    r"\[[a-zA-Z0-9\"][a-zA-Z0-9 \"/.,=-]{1,56}\])(?![(\[:])|(?<= )\*+(?= )"
    r"|\\(?=[a-zA-Z0-9])"  # as in C:\Users or \d+
)
_HARMLESS_OR_MARKUP = re.compile(f"({_HARMLESS})|{_MARKUP}")
_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])|&#?\w{1,30};")
_TOKENS = re.compile(
    r"\b(?:sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt|ptt)-[\w-]{16,}"
    r"|(?:xai-|gsk_|hf_|npm_|r8_|whsec_|[sr]k_(?:live|test)_|do[opr]_v1_|shpat_)[A-Za-z0-9]{20}\w*"
    r"|(?:glsa_|glc_|hv[sb]\.|ya29\.|pypi-AgE|dckr_pat_|GOCSPX-)[\w=-]{20,}|SG\.[\w-]{16,}+\.[\w-]+"
    r"|(?:xox[a-z]|xapp)-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{8,}+(?:\.[\w-]{8,}+\.[\w-]*)?)"
    r"|(?<!\d)\d{8,10}:[\w-]{35}"
)
_LABELLED_SECRETS = re.compile(
    r"(?i)(\b(?:bearer|authorization:\s*(?:basic|token))\s+(?=[^\s\"',;]{8})"
    r"|(?:(?:api|access|account|private)[_-]?key|secret(?:[_-]?key)?|token|pass(?:w(?:or)?d|phrase)"
    r"|[?&](?:key|sig)|x-amz-signature|(?<![a-z])(?-i:pwd|Pwd)|;PWD|sessionid)"
    r"(?:=[\"']?|\s?=\s?[\"']|\\?[\"']:\s*\\?[\"']|:\s*(?=[\w+/.-]{0,40}\d)(?=[\w+/.-]{12}))"
    r"|hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[^\s\"'&,;]+"
)
# These run to the end of the line or of their quotes, since they may hold spaces.
_LONG_SECRETS = re.compile(
    r"(?i)(cookie[\"']?: ?)[^\r\n]+"
    r"|((?:passw(?:or)?d|passphrase)[\"']?(?: ?[:=] ?| )([\"']))[^\r\n]{1,200}?(?=\3)"
)
# As a failed command is quoted. A plain word after a flag is prose: "--token is required".
_IN_A_COMMAND = re.compile(
    r"(--[a-z-]{0,20}(?:password|token|secret|api-key)(?: |['\"], ['\"])"
    r"(?![-<]|(?:[a-z]+|[A-Z_]+)[.,:\]]?(?!\S))"
    r"|\bcurl\b[^\n]{0,200}?[ '\"](?:-u|--user)[ '\",]{1,4}[^\s:]{0,100}:"
    r"|\b(?:mysql|mariadb)[^\n]{0,200}?[ '\"]-p)[^\s\"']+"
)
# A password may hold a slash, but in `http://host:8080/@scope` that is a port and a path.
_URL_PASSWORD = re.compile(
    r"((?:(?<=http)|(?<=https))://[^\s/:@]{0,200}:(?!\d+/)|(?<!http)(?<!https)://[^\s/:@]{0,200}:)"
    r"[^\s\"']{1,500}@"
)
# In XML, and in the address of Go's MySQL driver.
_ENCLOSED_PASSWORD = re.compile(
    r"(?<=<[Pp]assword>)[^<\n]{1,200}(?=</)|(?<=\w:)[^\s:]{1,200}(?=@(?:tcp|unix)\()"
)
# Either end of the key may have been cut off before the text reached us.
_PRIVATE_KEY = re.compile(
    r"(?s)(?:-----BEGIN [A-Z ]{0,20}PRIVATE KEY"
    r"|\A(?=(?:(?!-----BEGIN).)*?-----END [A-Z ]{0,20}PRIV))"
    r".*?(?:-----END [A-Z ]{0,40}-----|\Z)"
)


def without_colours(text: str) -> str:
    """Drop the codes left by a program that thought it was writing to a terminal."""
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text) if "\x1b" in text else text


def one_line(text: str, limit: int | None = None) -> str:
    """Fold to one printable line, cut to `limit` characters."""
    line = " ".join(_UNPRINTABLE.sub(" ", text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def escape_markdown(text: str) -> str:
    """One line that renders as itself inside a Markdown sentence or table cell."""
    return _HARMLESS_OR_MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", one_line(text))


def escape_markdown_line(text: str) -> str:
    """Escape text, and keep its first characters from starting a heading, quote or list."""
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[#>+=-]))", r"\1\\", escape_markdown(text))


def unescape_markdown(text: str) -> str:
    """Undo `escape_markdown`, and the escapes and code marks that people and formatters add."""
    if len(text) > 2 and text[0] == text[-1] == "`" and "`" not in text[1:-1]:
        return text[1:-1].replace("\\|", "|").strip()
    return _ESCAPED.sub(lambda found: found[1] or html.unescape(found[0]), text)


def code_span(text: str) -> str:
    """One line as Markdown code that no backtick inside it can end."""
    marks = _backticks(text, 1)
    pad = " " if "`" in text or text != text.strip() else ""
    return f"{marks}{pad}{text}{pad}{marks}"


def code_block(text: str, language: str = "text") -> str:
    marks = _backticks(text, 3)
    return f"{marks}{language}\n{text.rstrip()}\n{marks}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def mask_tokens(text: str) -> str:
    """Hide what looks like a credential. `secrets.mask` also hides the known ones."""
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub("***", text)
    text = _LONG_SECRETS.sub(r"\1\2***", _URL_PASSWORD.sub(r"\1***@", text))
    text = _ENCLOSED_PASSWORD.sub("***", _IN_A_COMMAND.sub(r"\1***", text))
    return _LABELLED_SECRETS.sub(r"\1***", _TOKENS.sub("***", text))


@lru_cache(maxsize=256)  # a replay writes the same band at check after check
def number(value: float, digits: int = 4) -> str:
    """About `digits` significant figures, with no exponent at everyday sizes."""
    if value == 0:
        return "0"
    if not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    written = f"{value:.{decimals}f}"
    return written.rstrip("0").rstrip(".") if decimals else written


def percent(share: float) -> str:
    """A share as a whole percentage. Only all is 100%, and only none is 0%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def capped(rows: Sequence[str], most: int, more: str = "+{} more") -> list[str]:
    """The first `most` rows, and then one that counts the rest, if there are any."""
    return [*rows[:most], *([more.format(len(rows) - most)] if len(rows) > most else [])]


def first_few(names: Sequence[str], most: int) -> str:
    """Join the first names and count the rest, as in `a, b and 3 more`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def listed(names: Sequence[str], word: str = "and", most: int = 4) -> str:
    """Join names as in `a, b and c`, or `a, b, c, d and 3 more`."""
    if len(names) > most:
        return first_few(names, most)
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def suggested(verb: str, target: str, *arguments: str) -> str:
    """A command to copy. `target` is a path, or a name as reports give it, as `api@staging`."""
    name, _, env = target.rpartition("@")
    words = [name, *arguments, "--env", env] if name and "/" not in target else [target, *arguments]
    return shlex.join(["twogate", *verb.split(), *words])
