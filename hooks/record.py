"""`twogate record --hook` for the plugin, on a Python that has none of twogate's dependencies.

This file itself must run on any Python 3, so that it can say when the one at hand is too old. It
runs at the end of every turn, so it imports nothing slow until a skill is involved, not even
pathlib.
"""

import os
import sys
import time

LOWEST_PYTHON = (3, 11)
STATE = os.path.join(
    os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"), "twogate"
)


def note_old_python() -> None:
    """Write where `review` and `check` look for the hook's last failure."""
    os.makedirs(STATE, exist_ok=True)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    found, needed = (".".join(map(str, v[:2])) for v in (sys.version_info, LOWEST_PYTHON))
    problem = f"python3 is version {found}; put one of {needed} or newer first on the PATH"
    with open(os.path.join(STATE, "hook-error.txt"), "w") as file:
        file.write(f"{now}: {problem}\n")


def concerns_a_skill(payload: bytes) -> bool:
    """Whether the event may start a skill's run, or some session has one going."""
    begun = os.path.join(STATE, "begun")
    starts = b'"Skill"' in payload or b'"command_name"' in payload
    return starts or (os.path.isdir(begun) and any(n.endswith(".jsonl") for n in os.listdir(begun)))


if __name__ == "__main__":
    if sys.version_info < LOWEST_PYTHON:
        note_old_python()
    else:
        payload = sys.stdin.buffer.read()
        if concerns_a_skill(payload):
            sys.path[0] = os.path.join(os.path.dirname(os.path.realpath(__file__)), "..", "scripts")
            from twogate.skills.hook import record_hook

            record_hook(payload)
