"""A small system whose metrics show nothing, so that its logs and spans decide the cause."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from support import run_json
from support.services import NOW, write_csv
from twogate.base.times import HOUR, MINUTE, iso

SINCE = NOW - 4 * MINUTE
BEFORE = np.arange(SINCE - 20 * MINUTE, SINCE, 2.0)
DURING = np.arange(SINCE + 1, NOW, 2.0)  # 30 a minute
ERROR = "PoolTimeout: couldn't get a connection after 2.00 sec"


def stamp(time, form="%Y-%m-%dT%H:%M:%S.%fZ", zone=UTC):
    return datetime.fromtimestamp(time, zone).strftime(form)


def write_log(path, entries, line=lambda time, text: f"{stamp(time)} {text}"):
    """`entries` are times with their texts, in any order."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line(*each)}\n" for each in sorted(entries)))
    return path


def ordinary(times=(*BEFORE, *DURING)):
    return [(time, f"INFO served order {int(time) % 997} in {int(time) % 41} ms") for time in times]


def failing(text=f"ERROR {ERROR}", times=DURING):
    return [(time + 0.5, text) for time in times]


def write_metrics():
    times = np.arange(NOW - 2 * HOUR, NOW + 1, MINUTE)
    names = ("web", "orders", "payments", "db")
    columns = {f"{name}/{'cpu' if name == 'db' else 'latency_ms'}": 20 for name in names}
    write_csv(Path("flat.csv"), times, **{k: np.full(len(times), v) for k, v in columns.items()})
    return "flat.csv", "--since", iso(SINCE), "--at", iso(NOW)


def explained(*arguments):
    return run_json("explain", *write_metrics(), *arguments, code=0)


def lead(answer):
    """The first suspect, and its first mechanism."""
    assert answer["suspects"], answer["notes"]
    suspect = answer["suspects"][0]
    return suspect["component"], suspect["mechanism"][0]


def trace(time, *, delay=0.0, work=0.0, steps=("validate", "price"), error=None):
    """Spans of web calling orders, which has some steps and a query, as dictionaries."""
    number = int(time * 10)
    ids = [f"{number * 16 + place:016x}" for place in range(16)]
    inside = time + 0.002 + delay
    end = inside + 0.02 + work

    def span(place, parent, service, name, start, stop, **more):
        times = {"start": start, "end": stop, "trace": f"{number:032x}", "id": ids[place]}
        parent = "" if parent is None else ids[parent]
        return {"parent": parent, "service": service, "name": name, **times, **more}

    return [
        span(0, None, "web", "GET /checkout", time, end + 0.003),
        span(1, 0, "web", "POST", time + 0.001, end + 0.001, client={}),
        span(2, 1, "orders", f"POST /orders/{number}", inside, end, error=error),
        span(3, 2, "orders", "SELECT", inside, inside + 0.002, client={"peer.service": "db"}),
        *(span(4 + n, 2, "orders", s, inside + 0.003, inside + 0.004) for n, s in enumerate(steps)),
    ]


def traces(**trouble):
    return [trace(time) for time in BEFORE] + [trace(time, **trouble) for time in DURING]


def as_otlp(spans, top="resourceSpans", scopes="scopeSpans", written=str):
    def one(span):
        pairs = span.get("client", {}).items()
        return {
            "traceId": written(span["trace"]),
            "spanId": written(span["id"]),
            **({"parentSpanId": written(span["parent"])} if span["parent"] else {}),
            "name": span["name"],
            "kind": 3 if "client" in span else 2,
            "startTimeUnixNano": str(int(span["start"] * 1e9)),
            "endTimeUnixNano": str(int(span["end"] * 1e9)),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in pairs],
            "status": {"code": 2, "message": span["error"]} if span.get("error") else {},
        }

    def batch(service):
        name = {"key": "service.name", "value": {"stringValue": service}}
        own = [one(span) for span in spans if span["service"] == service]
        return {"resource": {"attributes": [name]}, scopes: [{"spans": own}]}

    return {top: [batch(service) for service in sorted({span["service"] for span in spans})]}


def write_otlp(path, all_traces):
    Path(path).write_text("".join(json.dumps(as_otlp(spans)) + "\n" for spans in all_traces))
    return path
