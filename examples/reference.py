"""Prints docs/commands.md from the commands' own help: `make docs`."""

import click

from twogate.cli.group import twogate

INTRO = """\
# Commands

Generated from `--help` by `make docs`. Options follow the command. Results go to stdout; progress
and warnings go to stderr. [Verdicts](ideas.md) has the exit codes and the JSON.

A TARGET is a healthcheck's name, or a path: a metrics file, an aeon repository, a run log or a
folder holding one. `--at` defaults to now, and a time with no offset is UTC.

A terminal gets colour (unless `NO_COLOR` is set) and sparklines. For completion, add this to
`~/.bashrc`, or use `zsh_source` or `fish_source`:

```bash
eval "$(_TWOGATE_COMPLETE=bash_source twogate)"
```
"""


def pages(group, parent):
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name, terminal_width=100, max_content_width=100)
        if isinstance(command, click.Group) and not command.invoke_without_command:
            yield from pages(command, context)
        else:
            title = context.command_path.removeprefix("twogate ").replace("[OPTIONS] ", "")
            yield f"\n## {title}\n\n```text\n{command.get_help(context)}\n```\n"


def reference():
    root = click.Context(twogate, info_name="twogate", help_option_names=[])
    return INTRO + "".join(pages(twogate, root))


if __name__ == "__main__":
    print(reference(), end="")
