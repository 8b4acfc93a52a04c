"""Revisions, rollback, and apps that the bare engines made."""

import base64
import gzip
import json
import random

import pytest

from tests.support import ENGINES, chart, configmap, deployment, manifest, pvc, service
from tests.support.checks import actions, config, data_of, image_of, names, pod_uids, statuses, writes

HEADER = "kappwrap.dev/revision"


def test_the_last_good_revision_outlives_the_limit(app, cluster, ns):
    limit = ("--history-max", "3")
    app.deploy([deployment("web"), configmap("good")], *limit)
    for attempt in range(5):
        app.deploy(
            [deployment("web", f"crash:{attempt}"), configmap(f"bad-{attempt}")], *limit, "--fail-after", "0", expect=1
        )
    assert [each["revision"] for each in app.run("history").app["history"]] == [6, 5, 1]

    app.run("rollback", *limit)

    assert (image_of(cluster, ns), names(cluster, ns)) == ("ok", {"good"})
    assert len(cluster.api.list("v1", "Secret", ns, labels="owner=helm")) <= 3


def test_rollback_to_a_number_and_get(app, cluster, ns, tmp_path):
    template = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {"k{{ .Values.v }}": x}'
    source = chart(tmp_path / "chart", {"map.yaml": template, "NOTES.txt": "v{{ .Values.v }}"})
    for version in "123":
        app.deploy(source, "--set", f"v={version}")

    assert "1, 2, 3" in app.run("rollback", "--to", "9", expect=1).error["hint"]
    app.run("rollback", "--to", "1")

    assert data_of(cluster, ns) == {"k1": "x"}
    assert statuses(app) == ["deployed", "superseded", "superseded", "superseded"]
    assert app.run("get notes", "--revision", "2", output="text").stdout == "v2\n"
    assert app.deploy(source, "--set", "v=1").app["status"] == "unchanged"
    if app.engine.name == "helm":
        assert json.loads(cluster.helm("get", "values", "demo", "-n", ns, "-o", "json").stdout) == {"v": 1}
        assert '"k3"' in cluster.helm("get", "manifest", "demo", "-n", ns, "--revision", "3").stdout


def test_large_revisions(app, cluster, ns):
    def noise(seed):
        return [
            configmap(name, {"v": base64.b64encode(random.Random(f"{name}{seed}").randbytes(450_000)).decode()})
            for name in "abc"
        ]

    if app.engine.name == "helm":
        mark = cluster.audit.mark()
        assert f"ConfigMap {ns}/a" in app.deploy(noise(1), expect=2).error["message"]
        assert writes(cluster, mark, ns) == []
        return
    app.deploy(noise(1))
    app.deploy(noise(2))
    assert len(cluster.api.list("v1", "Secret", ns)) == 4
    app.run("rollback")
    assert data_of(cluster, ns, "c") == noise(1)[2]["data"]
    app.delete()
    assert cluster.api.list("v1", "Secret", ns) == []


def test_atomic_goes_back(app, cluster, ns):
    app.deploy([deployment("web"), configmap("old")])

    failed = app.deploy([deployment("web", "invalid"), configmap("new")], "--atomic", expect=1).app

    assert (failed["status"], failed["blockers"][0]["reason"]) == ("rolled_back", "InvalidImageName")
    assert (image_of(cluster, ns), names(cluster, ns)) == ("ok", {"old"})
    assert "deployed already" in app.run("rollback", "--dry-run").app["warnings"][0]
    assert statuses(app) == ["deployed", "failed", "superseded"]


def test_atomic_removes_only_what_a_first_install_created(app, cluster, ns):
    cluster.api.create(configmap("adopted"), ns)
    source = [deployment("web", "slow"), configmap("adopted"), configmap("new"), pvc()]

    assert app.deploy(source, "--atomic", "--adopt", "--timeout", "7s", expect=124).app["status"] == "rolled_back"

    assert (names(cluster, ns), names(cluster, ns, "PersistentVolumeClaim")) == ({"adopted"}, {"data"})
    assert pod_uids(cluster, ns) == set() and app.inspect(expect=1)


def test_upgrade_only(app, cluster, ns):
    assert app.deploy([configmap()], "--upgrade-only", expect=1).error["code"] == "not_found"
    app.deploy([configmap()])
    app.deploy([configmap("next")], "--upgrade-only")
    assert names(cluster, ns) == {"next"}


def test_keep_history_and_a_rollback_from_there(app, cluster, ns, kw):
    app.deploy([configmap()])
    app.delete("--keep-history")
    assert names(cluster, ns) == set()
    assert list(kw("list", "-n", ns, "--status", "deleted", "-o", "json").apps) == ["demo"]

    app.run("rollback")
    assert names(cluster, ns) == {"settings"}
    app.delete("--keep-history")
    app.deploy([configmap("again")])
    assert names(cluster, ns) == {"again"}


@pytest.mark.engines("helm")
def test_a_deleted_release_with_ten_revisions_can_be_installed_again(app, cluster, ns):
    app.deploy([configmap()])
    for _ in range(9):
        cluster.helm("rollback", "demo", "1", "-n", ns)
    app.delete("--keep-history")
    app.deploy([configmap("again")])
    assert names(cluster, ns) == {"again"}


def test_orphan_forgets_the_app_and_leaves_its_objects(app, cluster, ns, kw):
    app.deploy([deployment("web")])
    pods = pod_uids(cluster, ns)

    app.delete("--orphan")

    assert pod_uids(cluster, ns) == pods and kw("list", "-n", ns, "-o", "json").result["apps"] == []
    assert "is not this app's" in app.deploy([deployment("web")], expect=6).error["message"]


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        pytest.param({"data": {"content": "AAAA"}}, "damaged", id="content"),
        pytest.param({"metadata": {"annotations": {HEADER: "{"}}}, "damaged", id="header"),
        pytest.param({"metadata": {"annotations": {HEADER: '{"format": 2}'}}}, "format 2", id="newer"),
    ],
)
def test_a_damaged_or_newer_record_never_leads_to_a_prune(patch, said, kw, cluster, ns):
    flags = ("-a", "demo", "-n", ns, "-o", "json")
    kw("deploy", *flags, "-f", "-", input=manifest(configmap()), expect=0)
    cluster.api.patch("v1", "Secret", "kappwrap.demo.v1", ns, patch)

    for refused in (kw("deploy", *flags, "-f", "-", input=manifest(configmap("next"))), kw("delete", *flags)):
        assert said in refused.expect(2).error["message"] and "kappwrap.demo.v1" in refused.error["message"]
    assert names(cluster, ns) == {"settings"}


def test_a_record_cannot_make_it_delete_what_is_not_its_own(kw, cluster, ns):
    cluster.api.create(configmap("bystander"), ns)
    flags = ("-a", "demo", "-n", ns)
    kw("deploy", *flags, "--engine", "kubectl", "-f", "-", input=manifest(configmap()), expect=0)
    listed = json.dumps({"ConfigMap": {ns: ["settings", "bystander"]}})
    cluster.api.patch("v1", "ConfigMap", "kappwrap.demo.inventory", ns, {"data": {"objects": listed}})

    kw("delete", *flags, expect=0)

    assert names(cluster, ns) == {"bystander"}


@pytest.mark.engines("helm", "kapp")
def test_an_app_of_the_bare_engine_is_picked_up_without_a_restart(app, cluster, ns, kw, bare_deploy):
    objects = [deployment("web"), service("web")]
    bare_deploy(app, [*objects, configmap("old")])
    pods, selector = pod_uids(cluster, ns), cluster.api.get("v1", "Service", "web", ns)["spec"]["selector"]
    assert kw("list", "-n", ns, "-o", "json").app["engine"] == app.engine.name
    assert app.inspect("--exit-code").app["health"]["total"] == 3

    assert actions(app.deploy(objects)) == {("destroy", "old")}

    assert pod_uids(cluster, ns) == pods and "old" not in names(cluster, ns)
    assert cluster.api.get("v1", "Service", "web", ns)["spec"]["selector"] == selector
    app.run("rollback")
    assert "old" in names(cluster, ns) and pod_uids(cluster, ns) == pods
    app.delete()
    assert names(cluster, ns) == pod_uids(cluster, ns) == set()


@pytest.mark.engines("helm", "kapp")
def test_an_app_of_the_bare_engine_can_be_deleted_at_once(app, cluster, ns, bare_deploy):
    bare_deploy(app, [deployment("web"), configmap()])
    app.delete()
    assert names(cluster, ns) == pod_uids(cluster, ns) == set() and cluster.api.list("v1", "Secret", ns) == []


@pytest.mark.engines("kapp")
@pytest.mark.parametrize("record", ["demo.app", "demo-ctrl"])
def test_an_app_of_kapp_controller_is_picked_up(record, app, cluster, ns, bare_deploy):
    bare_deploy(app.but(name=record), [deployment("web")])
    pods = pod_uids(cluster, ns)

    app.deploy([deployment("web"), configmap()])

    assert pod_uids(cluster, ns) == pods
    assert [
        each["metadata"]["name"] for each in cluster.api.list("v1", "ConfigMap", ns, labels="kapp.k14s.io/is-app")
    ] == ["demo.app"]


@pytest.mark.engines("helm")
def test_a_bare_upgrade_between_two_runs_is_noticed(app, cluster, ns, bare_deploy):
    app.deploy([configmap()])
    bare_deploy(app, [configmap(), configmap("by-hand")])

    noticed = app.deploy([configmap()])

    assert "outside kappwrap" in noticed.app["warnings"][0] and actions(noticed) == {("destroy", "by-hand")}
    assert names(cluster, ns) == {"settings"}


def test_atomic_goes_back_without_deleting_data_or_what_it_adopted(app, cluster, ns):
    app.deploy([deployment("web")])
    cluster.api.create(configmap("adopted"), ns)
    added = [configmap("adopted"), configmap("new"), pvc()]

    assert (
        app.deploy([deployment("web", "invalid"), *added], "--atomic", "--adopt", expect=1).app["status"]
        == "rolled_back"
    )

    assert (image_of(cluster, ns), names(cluster, ns)) == ("ok", {"adopted"})
    assert "deletionTimestamp" not in cluster.api.get("v1", "PersistentVolumeClaim", "data", ns)["metadata"]
    app.deploy([deployment("web"), *added])


@pytest.mark.engines("helm")
def test_get_and_list_tell_of_a_bare_run(app, kw, cluster, ns, bare_deploy):
    app.deploy([configmap()])
    assert kw("list", "-n", ns, "-o", "json").app["history"][0]["source"].endswith(".yaml")
    bare_deploy(app, [configmap("by-hand")])

    got = app.run("get manifest").app
    assert [obj["metadata"]["name"] for obj in got["objects"]] == ["by-hand"] and "outside" in got["warnings"][0]
    assert kw("list", "-n", ns, "-o", "json").app["history"][0]["source"] == "changed since by helm itself"
    cluster.helm("uninstall", app.name, "-n", ns)
    assert kw("list", "-n", ns, "-o", "json").app["history"][0]["status"] == "deleted"


def test_fields_that_a_later_release_adds_to_a_record_are_ignored(kw, cluster, ns, tmp_path):
    rules = {"ignore": [{"paths": ["data.a"]}], "readiness": [{"kind": "Widget", "ready": [{"condition": "Up"}]}]}
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [configmap()], **rules}})
    kw("deploy", expect=0)
    stored = data_of(cluster, ns, "kappwrap.demo.v1", "Secret")["content"]
    content = json.loads(gzip.decompress(base64.b64decode(stored)))
    for part in (content, content["ignore"][0], content["readiness"][0], content["readiness"][0]["ready"][0]):
        part["later"] = True
    stored = base64.b64encode(gzip.compress(json.dumps(content).encode())).decode()
    cluster.api.patch("v1", "Secret", "kappwrap.demo.v1", ns, {"data": {"content": stored}})

    assert kw("deploy", "-o", "json", expect=0).app["status"] == "unchanged"


def test_a_rollback_that_timed_out_is_finished_by_the_next(app, cluster, ns):
    app.deploy([deployment("web", "slow-9")])
    app.deploy([deployment("web", "regretted")])
    app.run("rollback", "--timeout", "6s", expect=124)
    app.run("rollback")
    assert image_of(cluster, ns) == "slow-9"


@pytest.mark.engines("helm")
def test_a_delete_takes_the_history_that_an_earlier_engine_kept(app, cluster, ns):
    app.deploy([configmap()])
    app.delete("--keep-history")
    app.but(engine=ENGINES["kubectl"]).deploy([configmap()])
    app.delete()
    assert cluster.api.list("v1", "Secret", ns) == []
