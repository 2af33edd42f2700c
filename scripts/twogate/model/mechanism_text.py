"""A mechanism in words, as in `it logs "KeyError: 'id'" 20 times a minute, never before`."""

from twogate.base.text import number, percent
from twogate.model.kinds import quantity
from twogate.model.mechanism import Mechanism

_MANY = 20  # lines; fewer may be one burst, so they are counted and have no rate


def mechanism_text(found: Mechanism, suspect: str) -> str:
    """Return a clause about a suspect. The mechanism may be a caller's error that names it."""
    who, whose = (
        ("it", "its") if found.component == suspect else (found.component, f"{found.component}'s")
    )
    if found.kind == "down":
        return found.what
    if found.kind == "line":
        return f"{who} {_logging(found)}"
    if found.kind == "metric":
        unit, per = ("", " a minute") if found.unit == "/min" else (found.unit, "")
        now, usual = quantity(found.now, unit) + per, quantity(found.usual, unit)
        return f"{whose} {found.what} rose to {now}, usually {usual}"
    if found.is_time:
        lost = quantity(found.now, "s")
        usually = f"usually {quantity(found.usual, 's')}"
        if found.link:
            return (
                f"calls from {found.link[0]} to {found.link[1]} wait {lost} on the way, {usually}"
            )
        return f"{whose} own work takes {lost} a request, {usually}"
    again = " twice or more" if found.is_repeated else ""
    deed = {
        "line-in-call": f'logs "{found.what}"{again}',
        "step": f"calls {found.what}{again}",
        "failure": "fails" + (f' with "{found.what}"' if found.what else ""),
    }[found.kind]
    share = f"{round(found.now * found.count):,} of {found.count:,.0f} calls"
    usually = f"usually {percent(found.usual)}" if found.usual else "never before"
    return f"{whose} {found.operation} {deed} in {share}, {usually}"


def _logging(found: Mechanism) -> str:
    usually = f"usually {number(found.usual, 2)} a minute" if found.usual else "never before"
    if not found.now:
        return f'no longer logs "{found.what}", {usually}'
    if found.count >= _MANY or found.usual:
        return f'logs "{found.what}" {number(found.now, 2)} times a minute, {usually}'
    times = "once" if found.count < 2 else f"{found.count:.0f} times"
    return f'logged "{found.what}" {times}, {usually}'
