"""Real proxies and libraries on loopback, each asked a few things and then scraped once."""

import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
import requests

from support import program
from support.backends import points
from support.loopback import free_port
from support.servers import INSTALLED

_SAMPLE = re.compile(r"([\w:]+)(?:\{(.*?),?\})? (\S+)(?: \d+)?")
_COUNTER = re.compile(r".*_(total|count|sum|bucket|responses|controller_requests)")


def address():
    return f"127.0.0.1:{free_port()}"


def history(scrape, **target):
    """An hour of scrapes, in each minute of which the counters grow as they had by this one."""
    own = ",".join(f'{label}="{value}"' for label, value in target.items())
    series = {}
    for found in filter(None, map(_SAMPLE.fullmatch, ["up 1", *scrape.splitlines()])):
        name, labels, value = found[1], found[2], float(found[3])
        values = [value * (minute if _COUNTER.fullmatch(name) else 1) for minute in range(61)]
        series[f"{name}{{{','.join(filter(None, (own, labels)))}}}"] = points(values, 60, offset=0)
    return series


@contextmanager
def running(folder, command, *addresses):
    """Until the block ends. It starts once the program listens at each address."""
    home = {"HOME": str(folder), "XDG_DATA_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=home)
    try:
        deadline = time.monotonic() + 60
        for host, port in (each.split(":") for each in addresses):
            while True:
                with socket.socket() as client:
                    if not client.connect_ex((host, int(port))):
                        break
                assert process.poll() is None, (folder / "log").read_text()
                assert time.monotonic() < deadline
                time.sleep(0.05)
        yield
    finally:
        process.terminate()
        process.wait()


def get(at, path):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://{at}{path}", timeout=30)


def visit(front, last=5):
    """Of ten requests, one fails in the service and one finds no service, or no file."""
    paths = [*(f"/items/{number}" for number in range(8)), "/fail", "/gone"]
    assert [get(front, path).status_code // 100 for path in paths] == [2] * 8 + [5, last]


def haproxy(folder, app, gone):
    front, stats = address(), address()
    (folder / "cfg").write_text(f"""
defaults
  mode http
  retries 0
  option http-ignore-probes
  timeout connect 10s
  timeout client 10s
  timeout server 10s
frontend public
  bind {front}
  use_backend be_old if {{ path /gone }}
  default_backend be_cart
backend be_cart
  server one {app}
backend be_old
  server one {gone}
frontend prometheus
  bind {stats}
  http-request use-service prometheus-exporter
""")
    with running(
        folder, [program("haproxy", "/usr/sbin/haproxy"), "-db", "-f", "cfg"], front, stats
    ):
        visit(front)
        get(stats, "/metrics")
        return get(stats, "/metrics").text


def caddy(folder, app, gone, name="caddy", last="reverse_proxy /gone {gone}"):
    front, stats = address(), address()
    (folder / "Caddyfile").write_text(f"""{{
  admin off
  auto_https off
  default_bind 127.0.0.1
  servers {{
    metrics
  }}
}}
http://{front} {{
  {last.format(gone=gone)}
  reverse_proxy {app}
}}
:{stats.partition(":")[2]} {{
  metrics
}}
""")
    with running(folder, [program(name), "run"], front, stats):
        visit(front, 4 if "file_server" in last else 5)
        get(stats, "/metrics")
        return get(stats, "/metrics").text


def newer_caddy(folder, app, gone):
    return caddy(folder, app, gone, INSTALLED / "bin" / "caddy")


def traefik(folder, app, gone):
    front, stats, ends = address(), address(), {"cart": app, "old": gone}
    rules = {"cart": "PathPrefix(`/`)", "old": "PathPrefix(`/gone`)"}
    routers = {n: {"rule": rule, "service": n, "entryPoints": ["web"]} for n, rule in rules.items()}
    ready = {"rule": "Path(`/ready`)", "service": "noop@internal", "entryPoints": ["traefik"]}
    routers["ready"] = ready
    services = {n: {"loadBalancer": {"servers": [{"url": f"http://{ends[n]}"}]}} for n in ends}
    (folder / "routes.yml").write_text(
        json.dumps({"http": {"routers": routers, "services": services}})
    )
    options = [f"--entrypoints.web.address={front}", f"--entrypoints.traefik.address={stats}"]
    options += ["--metrics.prometheus", "--providers.file.filename=routes.yml"]
    options += ["--global.checknewversion=false", "--global.sendanonymoususage=false"]
    with running(folder, [program(INSTALLED / "bin" / "traefik"), *options], front, stats):
        deadline = time.monotonic() + 60
        while get(stats, "/ready").status_code != 418:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        visit(front)
        return get(stats, "/metrics").text


def nginx(folder, app):
    """The exporter's scrape while nginx runs, and its scrape once nginx has stopped."""
    front, stats = address(), address()
    paths = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "conf").write_text(f"""
daemon off; master_process off; pid pid; events {{}}
http {{
  access_log off; {" ".join(f"{each}_temp_path {each};" for each in paths)}
  server {{
    listen {front};
    location / {{ proxy_pass http://{app}; }}
    location /stub {{ stub_status; }}
  }}
}}""")
    server = [program("nginx", "/usr/sbin/nginx"), "-p", str(folder), "-c", "conf", "-e", "stderr"]
    exporter = [program("prometheus-nginx-exporter"), f"--web.listen-address={stats}"]
    exporter.append(f"--nginx.scrape-uri=http://{front}/stub")
    with ExitStack() as later:
        with running(folder, server, front):
            get(front, "/items/1")
            later.enter_context(running(folder, exporter, stats))
            alive = get(stats, "/metrics").text
        return alive, get(stats, "/metrics").text


def blackbox(folder, *urls):
    """The scrape of a probe of each URL."""
    at = address()
    (folder / "modules").write_text("modules: {http_2xx: {prober: http}}")
    command = [program("prometheus-blackbox-exporter"), f"--web.listen-address={at}"]
    with running(folder, [*command, "--config.file=modules"], at):
        return [get(at, f"/probe?target={url}").text for url in urls]


_EXPRESS = """
const app = require("express")();
%s
app.get("/items/:id", (q, r) => r.send("ok"));
app.get("/healthz", (q, r) => r.send("ok"));
app.get("/fail", (q, r) => r.sendStatus(500));
app.get("/gone", (q, r) => r.sendStatus(503));
app.listen(+process.argv[2], "127.0.0.1");
"""
_SERVE = (
    'app.get("/metrics", async (q, r) => r.send(await require("prom-client").register.metrics()));'
)
# Each as its README sets it up.
NODE = {
    "express-prom-bundle": _EXPRESS
    % 'app.use(require("express-prom-bundle")({includePath: true}));',
    "express-prometheus-middleware": _EXPRESS
    % 'app.use(require("express-prometheus-middleware")());',
    "prometheus-api-metrics": _EXPRESS % 'app.use(require("prometheus-api-metrics")());',
    "@promster/express": _EXPRESS
    % f'app.use(require("@promster/express").createMiddleware({{app}})); {_SERVE}',
    "prom-client": _EXPRESS
    % """
const timer = new (require("prom-client").Histogram)(
  {name: "api_request_duration_ms", help: "-", labelNames: ["reqPath", "statusCode"]});
app.use((q, r, next) => {
  r.on("finish", () => timer.observe({reqPath: q.originalUrl, statusCode: r.statusCode}, 120));
  next();
});
"""
    + _SERVE,
    "fastify-metrics": """
const app = require("fastify")();
app.register(require("fastify-metrics"), {endpoint: "/metrics"}).then(() => {
  app.get("/items/:id", async () => "ok");
  app.get("/healthz", async () => "ok");
  app.get("/fail", (q, r) => r.code(500).send());
  app.get("/gone", (q, r) => r.code(503).send());
  app.listen({port: +process.argv[2], host: "127.0.0.1"});
});
""",
}


def node(folder, library):
    modules, at = INSTALLED / "node_modules", address()
    if not (modules / library).exists():
        pytest.skip(f"{library} is not installed")
    (folder / "node_modules").symlink_to(modules)
    (folder / "package.json").write_text('{"name": "api", "version": "1.0.0"}')
    (folder / "app.js").write_text(NODE[library])
    with running(folder, [program("node"), "app.js", at.partition(":")[2]], at):
        visit(at)
        for path in ("/healthz", "/healthz", "/metrics"):
            get(at, path)
        return get(at, "/metrics").text
