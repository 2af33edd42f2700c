"""What a skill's `SKILL.md` says about how to judge and test it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Skill:
    name: str
    body: str = ""  # the file after its front matter; empty when there is no file
    goal: str = ""
    rubric: str = ""
    category: str = ""  # skills of one category are compared in the review
    scorable: bool = True
    repeats: bool = False  # the same output twice is no fault
    sections: tuple[str, ...] = ()  # that every output must have
    test: tuple[str, ...] = ()  # a command that fails when the saved response cannot be read
    preview: tuple[str, ...] = ()  # a command that prints an output, for evals
    response: str = ""  # where the response last received is saved
