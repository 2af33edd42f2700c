"""Real servers on free loopback ports, each with its own data, stopped on leaving."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support import program
from support.loopback import free_port, serve

# What .ci/run installs off the PATH: Node's libraries, and programs newer than Debian stable's.
INSTALLED = Path(os.environ.get("TWOGATE_SERVERS") or Path(__file__).parents[2] / ".tools/servers")
NEWER = INSTALLED / "usr" / "bin"
_START_S, _STOP_S = 60, 10
_PORT_TRIES = 3  # another worker may take a free port before the server binds it


@dataclass
class Server:
    url: str
    process: subprocess.Popen

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)  # PostgreSQL then waits for no client
            try:
                self.process.wait(_STOP_S)
            except subprocess.TimeoutExpired:  # a program started in the background ignores SIGINT
                self.process.kill()
                self.process.wait()


@contextmanager
def prometheus(series, *flags, scrape="", newer=False):
    """Backfilled with `series`, which maps `name{label="value"}` to (time, value) pairs.

    It may also be the path of an OpenMetrics file, or of a folder of blocks. With `scrape`, a job
    reads that address. The `newer` one is Prometheus 3.
    """
    server, promtool = (program(NEWER / n if newer else n) for n in ("prometheus", "promtool"))
    with tempfile.TemporaryDirectory(prefix="twogate-prometheus-") as temporary:
        folder = Path(temporary)
        if isinstance(series, Path) and series.is_dir():
            shutil.copytree(series, folder / "data", copy_function=shutil.copyfile)
            for each in (folder / "data", *(folder / "data").rglob("*")):
                each.chmod(0o700)
            (folder / "history").write_text("# EOF\n")
        elif isinstance(series, Path):
            (folder / "history").symlink_to(series.resolve())
        else:
            with (folder / "history").open("w") as history:
                for name, points in series.items():
                    in_order = sorted(dict(points).items())
                    history.writelines(f"{name} {value} {at}\n" for at, value in in_order)
                history.write("# EOF\n")
        backfill = "tsdb create-blocks-from openmetrics --max-block-duration=8760h history data"
        subprocess.run([promtool, *backfill.split()], cwd=folder, check=True, capture_output=True)
        job = {
            "job_name": "host",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [scrape]}],
        }
        (folder / "config.yml").write_text(json.dumps({"scrape_configs": [job] * bool(scrape)}))

        def launch(port):
            options = ["--config.file=config.yml", "--storage.tsdb.path=data", *flags]
            options += ["--storage.tsdb.retention.time=100y"]
            command = [server, *options, f"--web.listen-address=127.0.0.1:{port}"]
            return command, f"http://127.0.0.1:{port}"

        with _running(launch, "Server is ready to receive web requests", folder) as running:
            urllib.request.urlopen(f"{running.url}/-/ready").close()
            yield running


@contextmanager
def live_ruler(engine, rules, scrape):
    """Prometheus, or VictoriaMetrics with vmalert, reading `scrape` every second.

    Yields the database's URL and the ruler's. `rules` is read again on a POST to `/-/reload`.
    """
    job = {"job_name": "feed", "scrape_interval": "1s", "static_configs": [{"targets": [scrape]}]}
    with tempfile.TemporaryDirectory(prefix="twogate-ruler-") as temporary, ExitStack() as stack:
        folder = Path(temporary)
        config = {"scrape_configs": [job], "rule_files": [str(rules)]}
        (folder / "config.yml").write_text(json.dumps(config))
        if engine == "prometheus":
            flags = ["--config.file=config.yml", "--web.enable-lifecycle"]
            flags += ["--web.enable-remote-write-receiver", "--web.listen-address={}"]
            url = stack.enter_context(_started(engine, flags, "Server is ready", folder)).url
            yield url, url
            return
        flags = [f"-promscrape.config={folder / 'config.yml'}", "-search.latencyOffset=2s"]
        url = stack.enter_context(
            victoria_metrics(*flags, "-promscrape.config.strictParse=false")
        ).url
        flags = [f"-rule={rules}", f"-datasource.url={url}", f"-remoteWrite.url={url}"]
        flags += ["-remoteWrite.flushInterval=1s", "-httpListenAddr={}"]
        with serve(lambda _: {}) as alertmanager:
            flags.append(f"-notifier.url={alertmanager.url}")
            with _started("vmalert", flags, "starting http server", folder) as ruler:
                yield url, ruler.url


@contextmanager
def victoria_metrics(*flags, newer=False):
    with tempfile.TemporaryDirectory(prefix="twogate-victoria-") as temporary:
        flags = [*flags, "-storageDataPath=data", "-retentionPeriod=100y", "-httpListenAddr={}"]
        name, ready = "victoria-metrics", "started server" if newer else "starting http server"
        with _started(NEWER / name if newer else name, flags, ready, Path(temporary)) as server:
            yield server


def _started(name, flags, ready, folder):
    """`{}` in a flag stands for the address to listen on."""

    def launch(port):
        address = f"127.0.0.1:{port}"
        return [
            program(name),
            *(flag.replace("{}", address) for flag in flags),
        ], f"http://{address}"

    return _running(launch, ready, folder)


@contextmanager
def node_exporter():
    """Its `url` is an address to scrape."""
    exporter = program("prometheus-node-exporter", "node_exporter")

    def launch(port):
        address = f"127.0.0.1:{port}"
        return [exporter, f"--web.listen-address={address}", "--no-collector.systemd"], address

    with (
        tempfile.TemporaryDirectory(prefix="twogate-exporter-") as temporary,
        _running(launch, "Listening on", Path(temporary)) as running,
    ):
        yield running


@contextmanager
def postgres():
    """An empty cluster. `owner` needs no password; any other role does."""
    pytest.importorskip("psycopg")
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    initdb = Path(program("initdb", *map(str, debians))).resolve()
    with tempfile.TemporaryDirectory(prefix="twogate-postgres-") as temporary:
        folder, user = Path(temporary), {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "postgres")
            user = {"user": "postgres"}
        create = [initdb, "data", "--username=owner", "--no-sync", "--encoding=UTF8", "--no-locale"]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, **user)
        rules = "host all owner 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (folder / "data" / "pg_hba.conf").write_text(rules)

        def launch(port):
            options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
            url = f"postgresql://owner@127.0.0.1:{port}/postgres"
            return [initdb.with_name("postgres"), *options], url

        with _running(launch, "ready to accept connections", folder, **user) as running:
            yield running


def run_as_owner(url, sql):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def new_database(server, name):
    run_as_owner(server.url, f"CREATE DATABASE {name}")
    return server.url.removesuffix("postgres") + name


@contextmanager
def moto():
    """Yields the URL of a CloudWatch. Servers in one process share their data."""
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield "http://{}:{}".format(*server.get_host_and_port())
    finally:
        server.stop()


def put_metric(url, namespace, name, points, **dimensions):
    import boto3

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = boto3.client("cloudwatch", "eu-west-1", endpoint_url=url, **keys)
    shared = {"MetricName": name}
    shared["Dimensions"] = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    data = [{**shared, "Timestamp": datetime.fromtimestamp(t, UTC), "Value": v} for t, v in points]
    for first in range(0, len(data), 1000):
        client.put_metric_data(Namespace=namespace, MetricData=data[first : first + 1000])


@contextmanager
def _running(launch, ready, folder, **user):
    log = folder / "log"
    for _ in range(_PORT_TRIES):
        command, url = launch(free_port())
        with log.open("w") as output:
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **user)
        server, deadline = Server(url, process), time.monotonic() + _START_S
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if ready in log.read_text():
                    yield server
                    return
                time.sleep(0.02)
        finally:
            server.stop()
    pytest.fail(f"{command[0]} did not start:\n{log.read_text()}")
