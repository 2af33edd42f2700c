"""The analytics view of a fleet: read it, write it down, and tell of what is flagged."""

import json
from collections.abc import Callable
from functools import partial

from twogate.base.reading import shown
from twogate.base.times import HOUR, iso, iso_date
from twogate.base.writing import Writer
from twogate.followup.channels.message import Message
from twogate.followup.issues import is_aeon
from twogate.followup.notify import broadcast
from twogate.home import daily_log
from twogate.home.files import read_home_files
from twogate.home.targets import Target, load_fleet
from twogate.skills import analytics_report
from twogate.skills.analytics import Analytics, analyse


def analytics(target: Target, at: float, hours: int) -> Analytics:
    problem = "is a service, and analytics is a view of a fleet's runs"
    target.require_fleet(problem, "Name a fleet or a run log, or use `twogate check`.")
    rules = read_home_files(target.home).rules(target)
    log = daily_log.read_sections(target.memory, at - hours * HOUR, at)
    return analyse(target.name, load_fleet(target, at), log, at, hours, rules)


def follow_up(
    target: Target,
    view: Analytics,
    writer: Writer,
    recording: bool,
    notifying: bool,
    say: Callable[[str], None],
) -> None:
    """Send the flags and then write the files, so that a fault in writing stops no message."""
    if notifying and view.flagged:
        details = analytics_report.as_json(view)
        brief = {key: details[key] for key in ("healthcheck", "at", "hours", "verdict", "flags")}
        message = Message(
            partial(analytics_report.chat, view), "medium", {"view": "analytics", **brief}
        )
        for line in broadcast(target, message, writer).lines(target.name):
            say(line)
    if recording:
        _record(target, view, writer, say)


def _record(target: Target, view: Analytics, writer: Writer, say: Callable[[str], None]) -> None:
    root = target.memory.parent
    article = root / "output" / "articles" / f"skill-analytics-{iso_date(view.at)}.md"
    spec = root / "apps" / "dashboard" / "outputs" / "skill-analytics.json"
    writer.write(article, analytics_report.article(view))
    writer.write(spec, json.dumps(analytics_report.dashboard_spec(view), indent=2) + "\n")
    fields = {
        "view": "analytics",
        **({} if is_aeon(target) else {"healthcheck": target.name}),
        "at": iso(view.at),
        "window": f"{view.hours} h",
        "verdict": analytics_report.verdict_line(view),
    }
    clean = not (view.flagged or view.blind)
    daily_log.append_block(target.memory, view.at, fields, ["SKILL_HEALTH_OK"] * clean, writer)
    if not writer.dry_run:
        say(f"{target.name}: wrote {shown(article)} and {shown(spec)}")
