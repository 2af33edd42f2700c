"""The commands that a report suggests, quoted so that they can be pasted into a shell."""

import shlex


def suggested(verb: str, target: str, *arguments: str) -> str:
    """`target` is a path, or a healthcheck's name as reports give it: `api` or `api@staging`."""
    name, _, env = target.rpartition("@")
    words = [name, *arguments, "--env", env] if name and "/" not in target else [target, *arguments]
    return shlex.join(["twogate", verb, *words])
