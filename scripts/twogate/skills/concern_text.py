"""A review's concerns in words."""

from twogate.skills.track_record import Concern

_FIX = "Fix the cause of its latest error, or disable it."
_COMPARE = "Look for what its failures have in common."
_ADVICE = {
    "broken": _FIX,
    "failing": _FIX,
    "low-success": _COMPARE,
    "flapping": _COMPARE,
    "silent": "See why it is not started.",
    "not-working": "Read its latest run: it counts as a success, but may have done nothing.",
    "poor-quality": "Read its latest output beside an earlier one.",
    "growing-cost": "Compare a costly run with an earlier one, or accept the new cost.",
    "worse-version": "Go back to the earlier one, or fix what the change broke.",
    "tool-errors": "See which tool fails, and correct the command or path that the skill gives it.",
    "stability-gap": "Compare its worst runs with a good one, and cover that case in the skill.",
    "falling-accuracy": "Look at what changed then: the skill, its inputs or the model.",
    "high-variance": "Make its steps and its expected output more specific.",
    "growing-duration": "See whether its input, or the files that it reads, have grown.",
}


def evidence(concern: Concern) -> str:
    return "it turned worse at " * (concern.kind == "worse-version") + concern.seen.evidence


def advice(concern: Concern) -> str:
    is_over = "steady" in concern.seen.seen
    return "Make sure that the cause was removed." if is_over else _ADVICE[concern.kind]
