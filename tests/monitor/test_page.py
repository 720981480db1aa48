"""The dashboard in Chromium."""

import http.client
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.helpers import make_loader, table

playwright = pytest.importorskip("playwright.sync_api")

MARKUP = '<b onmouseover="window.ran=1">&amp;<img src=x onerror="window.ran=1">'
FEATURE = "</script><script>window.ran=1</script>"


@pytest.fixture
def tab(program):
    with playwright.sync_playwright() as driver:
        tab, errors = driver.chromium.launch(executable_path=program("chromium")).new_page(), []
        tab.on("pageerror", errors.append)
        tab.set_default_timeout(60_000)
        yield tab
        assert not errors


def record(folder, **options):
    list(make_loader(features={FEATURE: table()}, cache="20%", log=folder, **options))


def test_the_saved_page_works_offline_and_names_stay_text(tab, cli, tmp_path):
    record(tmp_path / "a", buckets=True), record(tmp_path / MARKUP, policy="lru")
    status, output, _ = cli("dashboard", tmp_path, "--html", tmp_path / "page.html")
    assert status == 0 and output.count("limits this run") == 2
    asked = []
    tab.context.set_offline(True)
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(address := (tmp_path / "page.html").as_uri())
    tab.wait_for_selector("#status:text('saved')")
    assert asked == [address] and tab.evaluate("window.ran") is None
    assert tab.locator("#runs h2").all_text_contents() == [f" {MARKUP}", " a"]
    assert tab.locator("#miss-rate .legendtext").all_text_contents() == [MARKUP, "a"]
    assert tab.locator("#rows td").all_text_contents()[3] == FEATURE
    assert [tab.locator(f"#{name} .trace").count() for name in ("curve", "stages", "buckets")] == [11, 2, 3]
    tab.locator("#runs input").first.uncheck()
    playwright.expect(tab.locator("#curve .trace")).to_have_count(7)


def test_the_live_page_follows_a_run(tab, tmp_path):
    command = [sys.executable, "-m", "featurecache", "dashboard", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            assert address.hostname == "127.0.0.1"
            tab.goto(address.geturl())
            tab.wait_for_selector("text=No batches are recorded")
            loader = make_loader(table(), cache=50, log=tmp_path / "a")
            for batches in (13, 26):
                list(loader)
                tab.wait_for_selector(f"text={batches} batches on cpu")
            assert f"miss rate {loader.stats.miss_rate:.1%}" in tab.locator(".about").inner_text()
            for path, host, status in (("/data", "other.example", 403), ("/../a", "localhost", 404)):
                connection = http.client.HTTPConnection(address.netloc)
                connection.request("GET", path, headers={"Host": host})
                assert connection.getresponse().status == status
                connection.close()
        finally:
            server.terminate()
    tab.wait_for_selector("text=the server does not answer")


def test_a_folder_without_logs_is_named(cli, tmp_path):
    for folder, cause in ((tmp_path, "no batches"), (tmp_path / "typo", "is no folder")):
        status, _, errors = cli("dashboard", folder, "--html", tmp_path / "page.html")
        assert status == 1 and cause in errors and not (tmp_path / "page.html").exists()
