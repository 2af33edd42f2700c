"""Made-up data for the demo: a web service, a system of services, and a fleet of skills."""

import json
from datetime import UTC, datetime

import numpy as np

HOUR, DAY = 3600, 86400
STEP_S = 300
FAULT_S = 55 * 60  # the service has been slow for this long when its data ends
SKILLS = {"digest": 7, "prices": 9, "changelog": 13, "triage": 16}  # and their daily hours
# Each service's requests a second, its own latency in ms, and the share of requests that wait
# for each callee. Callees come before their callers.
STORE = {
    "search": (60, 45, {}),
    "stock": (45, 15, {"db": 0.8}),
    "billing": (12, 140, {"db": 1.0}),
    "cart": (30, 40, {"billing": 0.4, "stock": 0.7}),
    "web": (200, 30, {"search": 0.3, "cart": 0.15, "stock": 0.1}),
}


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
    write_table(path, times, columns)


def write_store(folder, end, days=16):
    """Five services and a database, with a list of calls, a log of deploys and their own logs.

    A day before `end`, a deploy of billing fails requests for an hour. Just before `end` the
    database is jammed by a lock, minutes after a harmless deploy of search.
    """
    random = np.random.default_rng(7)
    times = np.arange(end - days * DAY, end + 1, STEP_S)
    load = 1 + 0.45 * np.sin(2 * np.pi * ((times % DAY) / DAY - 0.33))
    deployed, jammed = end - DAY - 1500, end - 1500
    bad_deploy, jam = (times > deployed) & (times <= deployed + HOUR), times > jammed

    def noisy(values, spread):
        return values * random.normal(1, spread, len(times))

    columns = {
        "db/connections": noisy(np.where(jam, 190, 25 + 20 * load), 0.04).round(),
        "db/cpu_pct": noisy(np.where(jam, 88, 12 + 15 * load), 0.05),
    }
    errors_pct, extra_ms = {"db": 2.0 * jam}, {"db": 400.0 * jam}  # what each passes to its callers
    for name, (rate, own_ms, calls) in STORE.items():
        broken = bad_deploy * (name == "billing")
        errors_pct[name] = 20 * broken + sum(errors_pct[c] * share for c, share in calls.items())
        extra_ms[name] = 150 * broken + sum(extra_ms[c] * share for c, share in calls.items())
        columns |= {
            f"{name}/requests_per_s": noisy(rate * load, 0.03),
            f"{name}/error_pct": noisy(0.1, 0.15) + noisy(errors_pct[name], 0.05),
            f"{name}/latency_ms": noisy(own_ms * (0.9 + 0.1 * load) + extra_ms[name], 0.04),
            f"{name}/cpu_pct": noisy(10 + 20 * load, 0.05),
        }
    write_table(folder / "store.csv", times, columns)
    deploys = {deployed: "billing 2.4.0", deployed + HOUR: "billing 2.3.1", jammed: "search 1.9.0"}
    log = "".join(f"{stamp(time - 120)} {what}\n" for time, what in deploys.items())
    (folder / "deploys.log").write_text(log)
    pairs = "".join(f"{name},{callee}\n" for name, (*_, calls) in STORE.items() for callee in calls)
    write_store_logs(folder / "logs", deployed, jammed, end)
    (folder / "calls.csv").write_text(f"caller,callee\n{pairs}")


def write_store_logs(folder, deployed, jammed, end):
    """The hours around each fault, as text, JSON lines and PostgreSQL's own log."""
    lines = {"billing": [], "cart": [], "db": []}
    times = [*range(deployed - HOUR, deployed + HOUR, 5), *range(jammed - HOUR, end, 5)]
    for order, time in enumerate(times, 1000):
        at, failure = stamp(time), ""
        if deployed < time <= deployed + HOUR and order % 5 == 0:
            failure = "KeyError: 'currency'"
        elif time > jammed and order % 3 == 0:
            failure = "psycopg_pool.PoolTimeout: couldn't get a connection after 2.00 sec"
            waiting = f"process {order} still waiting for RowExclusiveLock on relation 16390"
            lines["db"].append(f"{at} LOG:  {waiting}")
        trace = 'Traceback (most recent call last):\n  File "billing.py", line 88, in charge'
        said = f"ERROR charge failed\n{trace}\n{failure}" if failure else f"INFO charged {order}"
        lines["billing"].append(f"{at} {said}")
        status, level = (500, "error") if failure else (200, "info")
        message = f"POST http://billing:8080/charge returned {status}"
        lines["cart"].append(json.dumps({"time": at, "level": level, "msg": message}))
    folder.mkdir(parents=True, exist_ok=True)
    for name, own in lines.items():
        (folder / f"{name}.log").write_text("".join(f"{line}\n" for line in own))


def store_healthcheck(logs=False):
    """For the files of `write_store`, in a home's `data` folder."""
    tables = ['[source]\ntype = "file"\npath = "data/store.csv"']
    tables += ['[explain]\ndeploys = "data/deploys.log"']
    tables += ['[[logs]]\npath = "data/logs"'] * logs
    tables += [
        f'[[calls]]\ncaller = "{name}"\ncallee = {json.dumps(list(calls))}'
        for name, (*_, calls) in STORE.items()
        if calls
    ]
    toml = "\n\n".join(tables)
    return f"# store\n\nEach column is `component/metric`.\n\n```toml\n{toml}\n```\n"


def write_table(path, times, columns):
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
