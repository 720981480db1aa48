import json
import math
import socket
import subprocess
import time
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from featurecache.monitor import GRAFANA, PrometheusCollector, add_scalars
from tests.helpers import make_loader, table


def test_tensorboard_reads_the_scalars(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from torch.utils.tensorboard import SummaryWriter

    loader = make_loader(table(), cache=100)
    with SummaryWriter(tmp_path) as writer:
        for step in range(2):
            list(loader)
            add_scalars(writer, loader.stats.epochs[-1], step)
    found = events.EventAccumulator(str(tmp_path)).Reload().Scalars("featurecache/device/node/x/miss_rate")
    assert [event.value for event in found] == pytest.approx([e.miss_rate for e in loader.stats.epochs])


def test_prometheus_scrapes_the_collector_and_answers_the_grafana_queries(program, tmp_path):
    client, name = pytest.importorskip("prometheus_client"), 'x "1"\n'
    loader, registry = (
        make_loader(features={name: table()}, cache=100, buckets=True),
        client.CollectorRegistry(),
    )
    registry.register(PrometheusCollector({"train": loader}))
    exporter, _ = client.start_http_server(0, "127.0.0.1", registry)
    job = {"job_name": "a", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
    (tmp_path / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]})
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(query):
        url = f"http://{address}/api/v1/query?" + urlencode(
            {"query": query.replace("$__rate_interval", "1m")}
        )
        try:
            with build_opener(ProxyHandler({})).open(url) as answer:
                return json.load(answer)["data"]["result"]
        except URLError:
            return []

    queries = [
        target["expr"] for panel in json.loads(GRAFANA.read_text())["panels"] for target in panel["targets"]
    ]
    flags = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen([program("prometheus"), *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 90
            while queries and time.monotonic() < deadline:
                list(loader)
                time.sleep(0.2)
                queries = [q for q in queries if not any(0 < float(r["value"][1]) < math.inf for r in ask(q))]
            assert not queries
            assert ask("featurecache_misses_total")[0]["metric"]["feature"] == name
        finally:
            server.terminate()
            exporter.shutdown()
            exporter.server_close()
