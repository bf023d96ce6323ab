"""A real Prometheus, with the shipped configuration, scrapes a run and answers the dashboard's queries."""

import json
import math
import shutil
import threading
import time
from urllib.parse import urlencode

import psutil
import pytest

from distsearch.distributed.metrics import Exporter
from tests.distributed.checks import finish
from tests.services import ROOT, Child, eventually, free_port, get, program

DASHBOARD = json.loads((ROOT / "cluster/grafana/dashboards/distsearch.json").read_text())


@pytest.fixture
def prometheus(tmp_path):
    """The port that it scrapes, and a function that asks it."""
    folder, own_port, scraped_port = tmp_path / "prometheus", free_port(), free_port()
    shutil.copytree(ROOT / "cluster/prometheus", folder)
    config = folder / "prometheus.yml"
    config.write_text(config.read_text().replace("head:9464", f"127.0.0.1:{scraped_port}").replace("10s", "1s"))
    flags = [f"--config.file={config}", f"--web.listen-address=127.0.0.1:{own_port}", f"--storage.tsdb.path={folder}/d"]

    def query(expression):
        answer = get(
            f"http://127.0.0.1:{own_port}/api/v1/query?{urlencode({'query': expression, 'time': time.time()})}"
        )
        values = [float(series["value"][1]) for series in json.loads(answer)["data"]["result"]] if answer else []
        return [value for value in values if math.isfinite(value)]

    with Child([program("prometheus"), *flags], {}, tmp_path / "prometheus.log"):
        eventually(lambda: query("up"))
        yield scraped_port, query


def test_every_panel_has_data_and_the_figures_are_right(cluster, write_job, start, prometheus):
    port, query = prometheus
    job = write_job([0] * 6 + [600], device="cpu", budget=45)
    driver = start(cluster.driver_environment, job, f"--metrics-port={port}", "--workers=1")
    eventually(lambda: sum(query("distsearch_sentences")) == 6)

    listening = [found.laddr for found in psutil.Process(driver.process.pid).net_connections() if not found.raddr]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]
    before = query("distsearch_states_total")
    eventually(lambda: query("distsearch_states_total") > before)  # though the last sentence has stored nothing
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$__rate_interval", "1m").replace("$driver", ".*")
            assert query(expression.replace("$setup", ".*")), panel["title"]

    driver.kill()
    # Gauges come back from the store. Line N takes 10 N states, and beam 1 errs on lines 3 and 6.
    finish(start(cluster.driver_environment, job, f"--metrics-port={port}", "--first=6", "--beams=1,2,3"))
    for series, value in {
        'distsearch_sentences{status="proven"}': 4,
        'distsearch_sentences{status="budget"}': 2,
        "distsearch_sentences_remaining": 0,
        'distsearch_search_error_ratio{beam="1",bound="low"}': 2 / 6,
        'distsearch_search_error_ratio{beam="1",bound="high"}': 3 / 6,
        'distsearch_mass{search="beam",size="3"}': 0.25,
        'distsearch_sentence_states_bucket{search="exact",le="30.0"}': 3,
        'distsearch_sentence_states_sum{search="exact"}': 210,
        'distsearch_sentence_states_count{search="beam",size="3"}': 6,
    }.items():
        eventually(lambda series=series, value=value: query(f"last_over_time({series}[5m])") == [value], 20)


def test_a_finished_run_waits_until_its_last_scrape_is_answered():
    answered = []

    class Slow(Exporter):
        def collect(self):
            yield from super().collect()
            time.sleep(0.5)  # as on a busy machine
            answered.append(True)

    port = free_port()
    with Slow("run", "127.0.0.1", port) as exporter:
        scrape = threading.Timer(0.5, get, [f"http://127.0.0.1:{port}/metrics"])
        scrape.start()
        exporter.linger()
        assert answered
        scrape.join()


def test_the_dashboard_uses_the_provisioned_data_source():
    provisioned = (ROOT / "cluster/grafana/provisioning/datasources/prometheus.yaml").read_text()
    assert all(f"uid: {panel['datasource']['uid']}\n" in provisioned for panel in DASHBOARD["panels"])
