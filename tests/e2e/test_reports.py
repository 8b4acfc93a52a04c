"""Report files, and the page in a real browser."""

import http.client
import json
import signal
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from kappwrap.events import Event
from kappwrap.report.markdown import markdown
from kappwrap.report.page import page
from kappwrap.report.progress import Progress
from kappwrap.results import AppResult, Blocker, Change, Failure, Resource, Result
from tests.support import configmap, deployment, manifest
from tests.support.checks import config

HOSTILE = "</pre><img src=x onerror='document.title=`hacked`'>\n```\n# heading"
ENDINGS = ("json", "md", "xml", "html")
REPORTS = [f"--report=report.{ending}" for ending in ENDINGS]


def large_result(count=5000):
    names = [("", "ConfigMap", "shop", f"map-{n}") for n in range(count)]
    app = AppResult(
        name="shop",
        error=Failure("not_ready", "it failed"),
        changes=tuple(Change(*each, action="add", diff=f"+{HOSTILE}" * 5) for each in names),
        resources=tuple(Resource(*each, status="ready") for each in names),
        blockers=(Blocker(*names[0], reason="Bad", logs=(HOSTILE,)),),
    )
    return Result(command="deploy", exit_code=1, error=app.error, apps=(app,))


@pytest.fixture
def tab(browser):
    opened = browser.new_page()
    problems = []
    opened.on("pageerror", lambda error: problems.append(str(error)))
    opened.on("console", lambda message: message.type == "error" and problems.append(message.text))
    yield opened
    assert problems == []


def test_the_reports_of_a_failed_stack(kw, ns, tmp_path, tab):
    apps = {
        "db": {"manifests": [deployment("db", "crash-noisy"), configmap(data={"text": HOSTILE})]},
        "web": {"manifests": [configmap("web")], "needs": ["db"]},
        "lone": {"manifests": [configmap("lone")]},
    }
    config(tmp_path, defaults={"namespace": ns, "failAfter": "1s"}, clusters={"eu": {"context": "sandbox"}}, apps=apps)

    result = kw("deploy", "-o", "json", *REPORTS, expect=1).result

    assert json.loads((tmp_path / "report.json").read_text()) == result
    cases = ElementTree.parse(tmp_path / "report.xml").findall(".//testcase")
    assert [(case.get("name"), case.get("classname"), case[0].tag) for case in cases] == [
        ("db", f"eu.{ns}", "failure"),
        ("web", f"eu.{ns}", "skipped"),
        ("lone", f"eu.{ns}", "system-out"),
    ]
    assert "````diff" in (tmp_path / "report.md").read_text()

    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator("h1")).to_have_text("1 of 3 apps failed")
    expect(tab.locator(".blocker .log")).to_contain_text("fatal: simulated crash")
    expect(tab.locator("svg .edge")).to_have_count(1)
    expect(tab.locator("#grid tbody tr")).to_contain_text(["failed", "skipped", "deployed"])
    tab.locator("summary", has_text="settings").first.press("Enter")
    expect(tab.locator("details[open] .diff .add", has_text="onerror")).to_be_visible()
    assert tab.locator("img").count() == 0 and len(requests) == 1
    light = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") != light


@pytest.mark.parametrize(("ending", "code"), [("cancelled", 143), ("timeout", 124), ("bad_input", 2)])
def test_reports_are_written_however_a_run_ends(ending, code, kw, ns, tmp_path):
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [deployment("web", "slow")]}})
    run = kw.start(
        "deploy", "-o", "jsonl", *REPORTS, "--timeout", {"timeout": "3s", "bad_input": "soon"}.get(ending, "5m")
    )
    if ending == "cancelled":
        run.wait_for(kind="health")
        run.signal(signal.SIGTERM)
    run.wait(expect=code)
    for each in ENDINGS:
        assert ending in (tmp_path / f"report.{each}").read_text().replace("bad input", "bad_input")


def test_a_large_result_stays_within_markdowns_limit_and_filters_in_the_page(tmp_path, tab):
    result, progress = large_result(), Progress("deploy", [])
    text = markdown(result)
    assert len(text.encode()) < 65_000 and "it failed" in text and "left out" in text
    assert text.count("<details>") == text.count("</details>") > 0

    progress.take(Event(result))
    (tmp_path / "large.html").write_text(page(progress))
    tab.goto((tmp_path / "large.html").as_uri())
    tab.keyboard.press("/")
    tab.keyboard.type("map-4999")
    expect(tab.locator("#count")).to_have_text("1 of 5000")


def test_the_live_page_during_a_failing_deploy(kw, ns, tmp_path, tab):
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [deployment("web", "crash")]}})
    run = kw.start("deploy", "--ui", "-o", "jsonl", "--fail-after", "12s")
    url = urlsplit(run.wait_for(kind="event")["event"]["text"].split()[-1])
    run.wait_for(lambda event: event["phase"]["name"] == "wait", kind="phase")

    def status(method="GET", path=url.path, **headers):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    assert [status(), status(path="/"), status(Host="rebound.example"), status("POST")] == [200, 404, 403, 501]
    tab.goto(url.geturl())
    expect(tab.locator("h1")).to_contain_text("running")
    expect(tab.locator("#timeline")).to_contain_text("load")
    expect(tab.locator("#rows")).to_contain_text("CrashLoopBackOff")
    expect(tab.locator(".blocker .log")).to_contain_text("fatal: simulated crash", timeout=60_000)
    run.wait(expect=1)


def test_a_report_does_not_call_a_dry_run_done_nor_a_difference_a_success(kw, ns, tmp_path):
    config(tmp_path, name=ns, apps={"a": {"namespace": ns, "manifests": [configmap()]}})
    kw("plan", "--exit-code", "--report", "plan.html", expect=3)
    assert "<span>differs</span>" in (tmp_path / "plan.html").read_text()
    kw("deploy", expect=0)

    assert kw("delete", "--all", "--dry-run", "--report", "r.md", "--report", "r.html", "-o", "json").result["dryRun"]

    assert all("would be deleted" in (tmp_path / name).read_text() for name in ("r.md", "r.html"))


def test_a_path_that_is_not_utf_8_costs_no_result(kw, ns, tmp_path):
    deploy = ("deploy", "-a", "demo", "-n", ns, "-f", "\udcff.yaml", "-o", "json", "--report", "r.md")
    assert "cannot read" in kw(*deploy, expect=2).error["message"] and "cannot read" in (tmp_path / "r.md").read_text()
    (tmp_path / "\udcff.yaml").write_text(manifest(configmap()))
    assert kw(*deploy, expect=0).app["history"][0]["source"].endswith(".yaml")
