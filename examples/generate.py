"""Made-up data for the demo: a web service, and a small fleet of scheduled skills."""

import json
from datetime import UTC, datetime

import numpy as np

HOUR, DAY = 3600, 86400
STEP_S = 300
FAULT_S = 55 * 60  # the service has been slow for this long when its data ends
SKILLS = {"digest": 7, "prices": 9, "changelog": 13, "triage": 16}  # and their daily hours


def stamp(time):
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def write_service(path, end, days=16):
    """Traffic follows the day. Near `end` the database gets busy, and then the API slows."""
    random = np.random.default_rng(7)
    times = np.arange(end - days * DAY, end + 1, STEP_S)
    load = 1 + 0.45 * np.sin(2 * np.pi * ((times % DAY) / DAY - 0.33))

    def noisy(values, spread):
        return values * random.normal(1, spread, len(times))

    columns = {
        "requests": noisy(900 * load, 0.04),
        "p99_ms": noisy(150 + 60 * load, 0.06) * np.where(times >= end - FAULT_S, 3.1, 1),
        "error_pct": noisy(np.full(len(times), 0.4), 0.15),
        "db_cpu": noisy(12 + 20 * load, 0.06) + np.where(times >= end - FAULT_S - 600, 52, 0),
        "queue_lag_s": noisy(np.full(len(times), 4.0), 0.1),
    }
    rows = zip(times, *columns.values(), strict=True)
    lines = [",".join([stamp(time), *(f"{value:.4g}" for value in row)]) for time, *row in rows]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([",".join(["timestamp", *columns]), *lines]) + "\n")


def write_fleet(folder, end, days=30):
    """Daily skills. For the last three days an API has been turning two of them away."""
    random = np.random.default_rng(7)
    start = end // DAY * DAY - days * DAY
    runs = []
    for day in range(start, end + 1, DAY):
        for skill, hour in SKILLS.items():
            time = day + hour * HOUR + int(random.integers(120, 900))
            run = {"skill": skill, "ts": stamp(time), "status": "success"}
            if skill in ("digest", "prices") and time > end - 3 * DAY:
                run |= {"status": "failed", "error": "HTTP 429 from https://api.example.com/v2"}
            else:
                run |= {"score": int(random.choice([4, 4, 5]))}
                run |= {"duration_s": int(random.normal(120, 8))}
            runs += [run] if time <= end else []
    schedules = [
        {"ts": stamp(start), "skill": skill, "schedule": f"0 {hour} * * *", "enabled": True}
        for skill, hour in SKILLS.items()
    ]
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("runs.jsonl", runs), ("schedule.jsonl", schedules)):
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
