"""Prints references/settings.md from the settings' own descriptions: `make docs`."""

from twogate.base.markdown import table_row
from twogate.home.baselines import layout
from twogate.model.check_limits import CheckLimits
from twogate.model.skill_limits import SkillLimits


def settings_reference() -> str:
    lines = [
        "# Settings",
        "",
        "To change one, add its row to the table of the same name in `baselines.md`. It then holds",
        "for every healthcheck of the home. Write durations as `90s`, `15m`, `2h` or `7d`.",
    ]
    for part, limits in ((layout.SETTINGS, CheckLimits), (layout.SKILL_SETTINGS, SkillLimits)):
        rows = map(table_row, layout.setting_rows(limits))
        lines += ["", f"## {part.title}", *part.table(), *rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(settings_reference(), end="")
