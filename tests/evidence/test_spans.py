"""Saved traces, through `explain --since`."""

import base64
import gzip
import json
from pathlib import Path

import pytest

from support.evidence import (
    BEFORE,
    DURING,
    as_otlp,
    explained,
    lead,
    trace,
    traces,
    write_log,
    write_otlp,
)
from twogate.evidence import span_files


def as_jaeger(spans):
    def one(span):
        tags = {"span.kind": "client", **span["client"]} if "client" in span else {}
        tags |= (
            {"error": True, "otel.status_description": span["error"]} if span.get("error") else {}
        )
        parent = {"refType": "CHILD_OF", "traceID": span["trace"], "spanID": span["parent"]}
        return {
            "traceID": span["trace"],
            "spanID": span["id"],
            "operationName": span["name"],
            "references": [parent] if span["parent"] else [],
            "startTime": int(span["start"] * 1e6),
            "duration": int((span["end"] - span["start"]) * 1e6),
            "tags": [{"key": key, "type": "string", "value": value} for key, value in tags.items()],
            "logs": [],
            "processID": f"p-{span['service']}",
            "warnings": None,
        }

    processes = {f"p-{s['service']}": {"serviceName": s["service"], "tags": []} for s in spans}
    return {"traceID": spans[0]["trace"], "spans": [*map(one, spans)], "processes": processes}


def in_base64(written):
    return base64.b64encode(bytes.fromhex(written)).decode()


def joined(all_traces):
    return [span for spans in all_traces for span in spans]


EXPORTS = {
    "otlp lines": lambda found: "\n".join(json.dumps(as_otlp(spans)) for spans in found),
    "otlp indented": lambda found: json.dumps(as_otlp(joined(found)), indent=2),
    "jaeger": lambda found: json.dumps({"data": [*map(as_jaeger, found)], "errors": None}),
    "tempo": lambda found: json.dumps(
        as_otlp(joined(found), "batches", "instrumentationLibrarySpans", in_base64)
    ),
    "tempo v2": lambda found: json.dumps({"trace": as_otlp(joined(found), written=in_base64)}),
}


@pytest.mark.parametrize("form", EXPORTS)
def test_every_export_gives_the_wait_on_a_link_and_the_error(form):
    written = EXPORTS[form](traces(delay=0.5, error="KeyError: 'id'"))
    Path("spans.json.gz").write_bytes(gzip.compress(written.encode(), 1))
    answer = explained("--spans", "spans.json.gz")
    assert (lead(answer)[0], answer["confidence"], answer["notes"]) == ("orders", "likely", [])
    assert [(each["source"], each["text"]) for each in answer["suspects"][0]["mechanism"]] == [
        (
            "span",
            "its POST /orders/# fails with \"KeyError: 'id'\" in 120 of 120 calls, never before",
        ),
        ("span", "calls from web to orders wait 502 ms on the way, usually 2 ms"),
    ]


def test_quiet_traces_suspect_nobody():
    assert explained("--spans", write_otlp("spans.jsonl", traces()))["suspects"] == []


def test_a_services_own_time_is_not_its_callers():
    answer = explained("--spans", write_otlp("spans.jsonl", traces(work=0.4)))
    assert [suspect["component"] for suspect in answer["suspects"]] == ["orders"]
    assert lead(answer)[1]["text"].startswith("its own work takes 419 ms a request, usually 19")


def test_a_step_that_stops_is_named():
    found = lead(explained("--spans", write_otlp("spans.jsonl", traces(steps=["validate"]))))[1]
    assert found["text"] == "its POST /orders/# calls price in 0 of 120 calls, usually 100%"


def test_time_in_a_client_span_is_charged_to_a_database_that_sends_none():
    found = traces(work=0.4)
    for spans in found[len(BEFORE) :]:
        spans[3]["end"] += 0.4
    assert lead(explained("--spans", write_otlp("spans.jsonl", found)))[0] == "db"


@pytest.mark.parametrize(("now", "named"), [("stock is low", False), (None, True)])
def test_a_line_with_a_spans_id_is_a_step_unless_it_was_only_reworded(now, named):
    def logged(times, text):
        return [(t + 0.01, f"INFO span_id={trace(t)[2]['id']} {text}") for t in times if text]

    lines = logged([*BEFORE, *DURING], "begun") + logged(BEFORE, "checked") + logged(DURING, now)
    answer = explained(
        "--spans", write_otlp("spans.jsonl", traces()), "--logs", write_log("orders.log", lines)
    )
    expected = 'its POST /orders/# logs "INFO checked" in 0 of 120 calls, usually 100%'
    assert [s["mechanism"][0]["text"] for s in answer["suspects"]] == [expected] * named


def test_too_many_spans_are_sampled_by_whole_traces(monkeypatch):
    monkeypatch.setattr(span_files, "MOST_SPANS", 2000)
    found = lead(explained("--spans", write_otlp("spans.jsonl", traces(steps=["validate"]))))[1]
    assert (found["now"], found["usual"]) == (0, 1) and "of 120" not in found["text"]


def test_a_line_that_cannot_be_read_is_a_note_and_the_rest_counts():
    path = Path(write_otlp("spans.jsonl", traces(work=0.4)))
    path.write_text(path.read_text() + '{"resourceSpans": [{"scope')
    Path("other.json").write_text('{"hello": 1}')
    answer = explained("--spans", path, "--spans", "other.json")
    assert lead(answer)[0] == "orders"
    assert "holds no spans" in answer["notes"][0] and "spans.jsonl:721" in answer["notes"][1]
