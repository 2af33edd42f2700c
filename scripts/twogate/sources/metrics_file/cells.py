"""What can be wrong with one cell. The reader adds the file and line."""

from twogate.errors import InputError
from twogate.text import mask_tokens, one_line


class BadCell(Exception):
    def __init__(self, cell: str, problem: str, remedy: str) -> None:
        super().__init__(f"{quoted(cell)} {problem}")
        self.remedy = remedy

    def at(self, where: str) -> InputError:
        return InputError(str(self), self.remedy, where)


class Ambiguous(BadCell):
    """A cell with two readings. A setting decides, or else another cell of the same file."""

    def __init__(self, cell: str, problem: str, setting: str, choices: tuple[str, str]) -> None:
        remedy = (
            f'In the healthcheck\'s [source], set {setting} = "{choices[0]}" or "{choices[1]}".'
        )
        super().__init__(cell, problem, remedy)
        self.setting = setting


class Unsettled(Exception):
    """Ends a reading, so that the file can be searched for a cell that decides `setting`."""

    def __init__(self, setting: str, refusal: InputError) -> None:
        super().__init__(setting)
        self.setting, self.refusal = setting, refusal


def located(error: BadCell, where: str) -> Exception:
    if isinstance(error, Ambiguous):
        return Unsettled(error.setting, error.at(where))
    return error.at(where)


def quoted(cell: str) -> str:
    return f"'{one_line(mask_tokens(cell[:400]), 60)}'"
