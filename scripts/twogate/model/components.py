"""What a series' name says: its labels, its component, and which route or pod of that it is.

In `errors{job="checkout",pod="checkout-7f9c4",route="/pay"}` the component is checkout.
"""

import json
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

# The look-behind keeps a long word from being tried again at each of its letters.
_PAIR = re.compile(r'(?<![\w.])([\w.]+)"?=("(?:\\["\\bfnrt]|\\u[0-9a-f]{4}|[^"\\\x00-\x1f])*")')
_FIELD = re.compile(r"\{([^{}]+)\}")
_ADDRESS_END = re.compile(r"(\.[^.]+\.svc(\.cluster\.local)?)?((?<!:):\d+)?$")
_HOST_JOB = re.compile(r"nodes?|.*node[-_]exporter")  # one job for the exporters of all hosts
_POD_NAME = re.compile(r"-(?=[a-z]*\d)[a-z\d]{8,10}-[a-z\d]{5}(:\d+)?$")  # of a Deployment
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
# A word of a pod's name that is a hash, or names a rollout. `feed` and `facade` are no hashes.
_GENERATED = re.compile(
    r"[a-z]*\d\w*|[^aeiouy]{5,}|[a-f]{3}|[a-f]{7,}|old|new|blue|green|canary|stable"
)
# Labels are compared without case or punctuation: `service.name` is `ServiceName`.
_SERVICES = (
    "component", "service", "servicename", "app", "application", "deployment", "workload",
    "functionname", "queuename", "queue", "dbinstanceidentifier", "job",
)  # fmt: skip
_HOSTS = ("host", "hostname", "node", "server", "instance", "instanceid")
_ROUTES = frozenset(
    {"route", "httproute", "path", "uri", "handler", "endpoint", "operation", "spanname"}
    | {"view", "url", "controller", "httptarget", "pathtemplate", "requestpath", "entrypoint"}
    | {"proxy", "frontend", "backend", "upstream", "verb"}
    | {"method", "httpmethod", "httprequestmethod", "rpcmethod", "grpcmethod"}
    | {"code", "status", "statuscode", "httpresponsestatuscode"}
)
_PODS = frozenset(
    {"pod", "podname", "k8spodname", "k8spoduid", "kubernetespodname", "replicaset", "containerid"}
    | {"taskid", "allocid", "dyno", "serviceinstanceid"}
)
# Beside a pod's name these only say where it runs, and what it was built from.
_WITH_PODS = frozenset({*_HOSTS, "id", "uid", "name", "image", "version", "podip"})


@lru_cache(maxsize=1 << 14)
def labels_of(subject: str) -> Mapping[str, str]:
    return {key: json.loads(value) for key, value in _PAIR.findall(subject.partition("{")[2])}


@lru_cache(maxsize=1 << 14)
def component_of(subject: str, template: str = "") -> str:
    """By the template, such as `{job}`; else the start of `component/metric`, or a usual label."""
    labels = labels_of(subject)
    if template:
        filled = _FIELD.sub(lambda field: _plain(field[1], labels.get(field[1], "")), template)
        return filled.strip("/:-. ")
    before, _, after = subject.partition("{")[0].rpartition("/")
    if before and not re.fullmatch(r"(s|sec|m|min|h|hour|day)\W*", after):  # not `requests/s`
        return before.strip()
    folded = {_folded(key): value for key, value in labels.items()}
    if _HOST_JOB.fullmatch(folded.get("job", "")):
        del folded["job"]
    pods = part_labels(subject)
    usual = (_plain(key, folded[key]) for key in _SERVICES + _HOSTS * (not pods) if folded.get(key))
    return next(usual, workload_of(labels[pods[0]]) if pods else "")


def workload_of(pod: str) -> str:
    """`checkout` for `checkout-7f9c4d5b8-x2k4q`; empty if the name is all generated."""
    words = [] if _UUID.fullmatch(pod) else pod.split("-")[:-1]
    while words and _GENERATED.fullmatch(words[-1]):
        words.pop()
    return "-".join(words)


def names_in(subject: str) -> list[str]:
    """The values of its labels, as people say them: `node-2` for `node-2:9100`."""
    return [_plain(key, value) for key, value in labels_of(subject).items()]


def route_of(subject: str) -> str:
    """Which of a component's requests a series is about; empty if it is about all of them."""
    labels = labels_of(subject)
    return " ".join(labels[key] for key in route_labels(subject))


def route_labels(subject: str) -> list[str]:
    return [key for key in labels_of(subject) if _folded(key) in _ROUTES]


def part_labels(subject: str, stated: Collection[str] = ()) -> list[str]:
    """The labels whose values come and go, as a pod's name does in a rollout."""
    labels = labels_of(subject)
    is_service = "job" in labels and not _HOST_JOB.fullmatch(labels["job"])
    if is_service and _UUID.fullmatch(labels.get("instance", "")):
        stated = [*stated, "instance"]  # OpenTelemetry makes up a new one at each start
    own = [
        key
        for key, value in labels.items()
        if key in stated or _folded(key) in _PODS or _POD_NAME.search(value)
    ]
    return own and own + [key for key in labels if key not in own and _folded(key) in _WITH_PODS]


def template_labels(template: str) -> list[str]:
    return _FIELD.findall(template)


def _plain(label: str, value: str) -> str:
    """`cart` for the job `shop/cart`, and for the address `cart.shop.svc.cluster.local:80`."""
    return _ADDRESS_END.sub("", value.rpartition("/")[2] if label.endswith("job") else value)


@lru_cache(maxsize=1 << 10)
def _folded(label: str) -> str:
    return re.sub(r"[^a-z0-9]", "", label.lower())
