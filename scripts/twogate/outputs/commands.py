"""The commands that a report suggests, quoted so that they can be pasted into a shell."""

import shlex


def suggested(verb: str, target: str, *arguments: str) -> str:
    """`target` is a path, or a healthcheck's name as reports give it: `api` or `api@staging`."""
    name, _, env = target.rpartition("@")
    words = [name, *arguments, "--env", env] if name and "/" not in target else [target, *arguments]
    return shlex.join(["twogate", verb, *words])


def code_span(text: str) -> str:
    """Markdown code that no backtick inside it can end."""
    fence = "`"
    while fence in text:
        fence += "`"
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
