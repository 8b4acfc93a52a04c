"""What a plan says, what stops a deploy before its first write, and drift."""

import base64
import random

import pytest

from tests.support import (
    chart,
    configmap,
    crd,
    custom_resource,
    deployment,
    job,
    manifest,
    pvc,
    secret,
    service,
    service_account,
    wait_until,
)
from tests.support.checks import actions, config, data_of, grant, hook, names, pod_uids, writes

DEPLOYMENT = ("apps/v1", "Deployment", "web")


def test_a_plan_writes_nothing_and_exit_code_tells_of_changes(app, cluster, ns):
    respelled = deployment("web", container={"resources": {"limits": {"cpu": "2000m"}}}, pod={"hostNetwork": False})
    app.deploy([respelled, configmap()])
    mark = cluster.audit.mark()

    assert app.plan([respelled, configmap()], "--exit-code").app["changes"] == []
    [change] = app.plan([respelled, configmap(data={"key": "new"})], "--exit-code", expect=3).app["changes"]

    assert "-  key: value\n+  key: new" in change["diff"]
    assert not [entry for entry in cluster.audit.since(mark, namespace=ns, user="caller") if entry.is_write]


def test_every_rejection_has_its_object_and_class_and_nothing_is_written(app, cluster, ns):
    cluster.api.patch(
        "v1", "Namespace", ns, None, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    source = [
        configmap("fine"),
        configmap("homeless", namespace="no-such-namespace"),
        configmap("misspelt") | {"dta": {}},
        deployment("negative", replicas=-1),
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "loose"},
            "spec": deployment()["spec"]["template"]["spec"],
        },
        {"apiVersion": "absent.example.test/v1", "kind": "Gadget", "metadata": {"name": "unknown"}},
    ]
    mark = cluster.audit.mark()

    for refused in (app.plan(source, expect=1), app.deploy(source, expect=1)):
        assert refused.error["code"] == "rejected"
        assert {change["name"]: change["errorClass"] for change in refused.app["changes"]} == {
            "fine": None,
            "homeless": "namespace_missing",
            "misspelt": "api_error",
            "negative": "api_error",
            "loose": "admission_denied",
            "unknown": "api_mapping_missing",
        }
    assert writes(cluster, mark, ns) == []


@pytest.mark.engines("helm")
def test_hooks_are_listed_apart_and_may_cure_a_rejection(app, cluster, ns, tmp_path):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}}
    user = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "solo"},
        "spec": {**deployment()["spec"]["template"]["spec"], "serviceAccountName": "runner"},
    }
    changes = app.deploy(chart(tmp_path / "chart", [user, hook(account, "pre-install")])).app["changes"]
    assert [(each["name"], each["hook"], each["checked"]) for each in changes] == [
        ("solo", None, False),
        ("runner", "pre-install", True),
    ]


def test_a_hand_scale_is_drift_and_is_taken_back(app, cluster, ns):
    app.deploy([deployment("web", replicas=2), deployment("free", replicas=None), configmap()])
    cluster.kubectl("scale", "deployment", "web", "free", "--replicas=3", "-n", ns)
    cluster.api.delete("v1", "ConfigMap", "settings", ns)
    by_hand = [{"path": "spec.replicas", "manager": "kubectl"}]
    drift = app.inspect("--exit-code", expect=3).app["drift"]
    assert {each["name"]: (each["reason"], each["fields"]) for each in drift} == {
        "settings": ("missing", []),
        "web": ("modified", by_hand),
    }

    source = [deployment("web", replicas=2), deployment("free", "ok:2", replicas=None), configmap()]
    assert "field_ownership_conflict" in str(app.deploy(source, "--no-force-conflicts", expect=1).app["changes"])
    [web] = [change for change in app.deploy(source).app["changes"] if change["name"] == "web"]

    assert web["fields"] == by_hand
    assert [cluster.api.get("apps/v1", "Deployment", name, ns)["spec"]["replicas"] for name in ("web", "free")] == [
        2,
        3,
    ]
    app.inspect("--exit-code")


def test_dropping_replicas_from_the_source_does_not_scale_down(app, cluster, ns):
    app.deploy([deployment("web", replicas=2)])
    for image in ("ok:2", "ok:3"):
        app.deploy([deployment("web", image, replicas=None)])
        assert cluster.api.get(*DEPLOYMENT, ns)["spec"]["replicas"] == 2


def test_drift_in_a_custom_resource_is_put_right(app, cluster, ns, delete_later):
    definition = delete_later(crd(f"{ns}.example.test"))
    source, widget = (
        [definition, custom_resource(definition, spec={"size": 1, "tags": ["a"]})],
        (f"{ns}.example.test/v1", "Widget", "sample", ns),
    )
    app.deploy(source, "--no-wait")
    cluster.api.patch(*widget, {"spec": {"size": 2, "tags": None, "theirs": True}})

    app.deploy(source, "--no-wait")

    assert cluster.api.get(*widget)["spec"] == {"size": 1, "tags": ["a"], "theirs": True}


def test_ignored_fields_are_no_drift_and_are_not_reset(app, cluster, ns, kw, tmp_path):
    def describe(value):
        keys = {
            "manifests": [configmap(data={"ours": value, "a.b": "start"})],
            "ignore": [{"kind": "ConfigMap", "paths": ['data["a.b"]']}],
        }
        config(tmp_path, apps={"demo": {"namespace": ns, "engine": app.engine.name, **keys}})

    describe("1")
    kw("deploy", expect=0)
    cluster.api.patch("v1", "ConfigMap", "settings", ns, {"data": {"a.b": "theirs"}})
    kw("inspect", "--exit-code", "-a", "demo", "-n", ns, cwd=kw.home, expect=0)
    describe("2")
    kw("deploy", expect=0)
    assert data_of(cluster, ns) == {"ours": "2", "a.b": "theirs"}
    kw("rollback", expect=0)
    assert data_of(cluster, ns) == {"ours": "1", "a.b": "theirs"}


def test_what_others_added_survives_a_change(app, cluster, ns):
    app.deploy([deployment("web", container={"env": [{"name": "OLD", "value": "1"}]})])
    cluster.kubectl("set", "env", "deployment/web", "THEIRS=1", "-n", ns)

    app.deploy(
        [deployment("web", container={"env": [{"name": "NEW", "value": "1"}]}, spec={"strategy": {"type": "Recreate"}})]
    )

    spec = cluster.api.get(*DEPLOYMENT, ns)["spec"]
    assert {each["name"] for each in spec["template"]["spec"]["containers"][0]["env"]} == {"NEW", "THEIRS"}
    assert spec["strategy"] == {"type": "Recreate"}


def test_a_reader_without_write_rights_still_sees_drift(app, cluster, ns):
    grant(cluster, service_account("viewer", ns, [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]))
    app.deploy([configmap("edited"), configmap("labelled")])
    cluster.api.patch("v1", "ConfigMap", "edited", ns, {"data": {"key": "other"}})
    cluster.api.patch("v1", "ConfigMap", "labelled", ns, {"metadata": {"labels": {"a": "b"}}})
    assert [each["name"] for each in app.inspect("--service-account", "viewer").app["drift"]] == ["edited"]


def test_a_string_data_key_renamed_and_then_moved_to_data(app, cluster, ns):
    app.deploy([secret(data={"old": "not-a-real-one"})])
    [change] = app.deploy([secret(data={"new": "not-a-real-one"})]).app["changes"]
    assert set(data_of(cluster, ns, "credentials", "Secret")) == {"new"} and "-  old:" in change["diff"]

    moved = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "credentials"},
        "data": {"new": base64.b64encode(b"not-a-real-one").decode()},
    }
    assert app.deploy([moved]).app["status"] == "unchanged"


def test_immutable_fields_need_a_replacement(app, cluster, ns):
    app.deploy([deployment("web"), job("task"), configmap()])
    reselected = deployment("other") | {"metadata": {"name": "web"}}
    source = [reselected, job("task", "ok:2"), configmap()]

    refused = app.deploy(source, "-y", expect=6)
    assert "--allow-replace" in refused.error["hint"]
    fields = {each["name"]: (each["action"], each["fields"][0]["path"]) for each in refused.app["changes"]}
    assert fields == {"web": ("replace", "spec.selector"), "task": ("replace", "spec.template")}
    invalid = reselected | {"spec": reselected["spec"] | {"replicas": -1}}
    assert app.deploy([invalid], "--allow-replace", expect=1).app["changes"][0]["errorClass"] == "immutable_field"

    app.deploy(source, "--allow-replace")
    assert cluster.api.get(*DEPLOYMENT, ns)["spec"]["selector"] == {"matchLabels": {"app": "other"}}


def test_a_plan_file_is_applied_exactly_or_refused(app, cluster, ns, kw, tmp_path):
    def write(value, password="first-password"):
        (tmp_path / "app.yaml").write_text(
            "".join(
                f"---\n{each}\n" for each in map(str, [configmap(data={"key": value}), secret(data={"p": password})])
            )
        )

    def stale():
        return kw("deploy", "--plan", "plan.json", "-o", "json", env=app.engine.env, expect=6).error["message"]

    write("1")
    app.plan(["-f", "app.yaml"], "--out", "plan.json")
    kw("deploy", "--plan", "plan.json", expect=0)
    assert "revision" in stale()

    write("2")
    app.plan(["-f", "app.yaml"], "--out", "plan.json")
    write("3")
    assert "app.yaml:2" in stale()
    write("2", "other-password")
    assert "Secret" in stale()
    write("2")
    cluster.api.patch("v1", "ConfigMap", "settings", ns, {"data": {"extra": "by hand"}})
    assert f"live ConfigMap {ns}/settings" in stale()
    assert data_of(cluster, ns)["key"] == "1"


def test_a_chart_that_renders_differently_each_time_cannot_use_a_plan_file(app, kw, tmp_path):
    source = chart(tmp_path / "chart", [configmap(data={"key": "x{{ randAlpha 9 }}"})])
    app.plan(source, "--out", "plan.json")
    assert "renders differently" in kw("deploy", "--plan", "plan.json", "-o", "json", expect=6).error["hint"]


@pytest.mark.parametrize(("deployments", "maps"), [(30, 150), pytest.param(200, 1000, marks=pytest.mark.slow)])
def test_one_change_among_many_takes_few_requests_and_short_output(deployments, maps, app, cluster, ns):
    def objects(value):
        return [
            *(configmap(f"c{index}") for index in range(maps)),
            *(deployment(f"d{index}", replicas=0) for index in range(deployments)),
            configmap("odd", {"v": value}),
        ]

    app.deploy(objects("1"))
    mark = cluster.audit.mark()

    changed = app.deploy(objects("2"), output="text")

    assert len(changed.stderr.splitlines()) < 30 and "1 changed" in changed.stdout
    requests = cluster.audit.since(mark, namespace=ns, user="caller")
    assert len([entry for entry in requests if not entry.user_agent.lower().startswith("helm")]) < 45


def random_revision(chooser):
    def some(*keys):
        return {key: chooser.choice("ab") for key in keys if chooser.random() < 0.6}

    def workload(name):
        env = [{"name": key, "value": value} for key, value in some("A", "B", "C").items()]
        return deployment(name, replicas=0, container={"env": env}, labels=some("tier", "team"))

    makers = {
        "map": lambda name: configmap(name, some("x", "z"), annotations=some("note")),
        "secret": lambda name: secret(name, some("x", "z")),
        "service": lambda name: service(name, port=chooser.choice([80, 81]), labels=some("tier")),
        "workload": workload,
    }
    return [make(f"{kind}-{n}") for kind, make in makers.items() for n in "12" if chooser.random() < 0.8]


def test_what_the_plan_said_is_what_the_deploy_did(app, cluster, ns):
    chooser = random.Random(6)

    def state():
        kinds = (("v1", "ConfigMap"), ("v1", "Secret"), ("v1", "Service"), ("apps/v1", "Deployment"))
        live = [obj for kind in kinds for obj in cluster.api.list(*kind, ns) if "." not in obj["metadata"]["name"]]
        notes = {obj["metadata"]["name"]: obj["metadata"].get("annotations", {}).get("note") for obj in live}
        return {
            obj["metadata"]["name"]: (
                obj.get("data"),
                obj.get("spec"),
                obj["metadata"].get("labels"),
                notes[obj["metadata"]["name"]],
            )
            for obj in live
        }

    for _ in range(6):
        source, before = random_revision(chooser), state()
        planned = actions(app.plan(source))
        app.deploy(source)
        after = state()
        differing = {name for name in {*before, *after} if before.get(name) != after.get(name)}
        assert planned == {
            ("add" if name not in before else "change" if name in after else "destroy", name) for name in differing
        }
        assert {name: set(after[name][0] or ()) for name in after} == {
            obj["metadata"]["name"]: set(obj.get("data") or obj.get("stringData") or ()) for obj in source
        }


@pytest.mark.parametrize("change", ["input", "secret", "lookup", "edit", "deletion", "pod"])
def test_each_way_of_being_changed_defeats_the_shortcut(change, app, cluster, ns, tmp_path):
    cluster.api.create(configmap("given", {"key": "1"}), ns)
    looked = "{{ (lookup `v1` `ConfigMap` .Release.Namespace `given`).data.key }}" if change == "lookup" else "1"
    objects = [deployment("web"), configmap(data={"v": "{{ .Values.v }}", "p": "{{ .Values.p }}", "l": looked})]
    source, flags, env = chart(tmp_path / "chart", objects), ["--set", "v=1,p=secret://env/P"], {"P": "one"}
    app.deploy(source, *flags, env=env)
    absent = {} if change == "lookup" else {"KAPPWRAP_HELM": "/bin/false", "KAPPWRAP_KAPP": "/bin/false"}
    mark = cluster.audit.mark()
    assert app.deploy(source, *flags, env=env | absent).app["status"] == "unchanged"
    assert writes(cluster, mark, ns) == []

    if change == "input":
        flags += ["--set", "unused=1"]
    elif change == "secret":
        env["P"] = "two"
    elif change in ("lookup", "edit"):
        cluster.api.patch(
            "v1", "ConfigMap", "given" if change == "lookup" else "settings", ns, {"data": {"key": "2", "v": "2"}}
        )
    elif change == "deletion":
        cluster.api.delete("v1", "ConfigMap", "settings", ns)
    else:
        [pod] = cluster.api.list("v1", "Pod", ns)
        cluster.api.patch(
            "v1",
            "Pod",
            pod["metadata"]["name"],
            ns,
            {"spec": {"containers": [pod["spec"]["containers"][0] | {"image": "example.test/crash"}]}},
        )
        wait_until(lambda: not cluster.api.get(*DEPLOYMENT, ns)["status"].get("availableReplicas"), "the pod's failure")

    outcome = app.deploy(source, *flags, "--fail-after", "0", env=env, expect=int(change == "pod")).app
    assert (outcome["status"], outcome["revision"]) == ("failed" if change == "pod" else "succeeded", 2)
    assert pod_uids(cluster, ns) and "settings" in names(cluster, ns)


def test_a_new_kind_defeats_the_shortcut_for_a_chart_that_asks_for_it(app, cluster, ns, tmp_path, delete_later):
    group = f"{ns}.example.test"
    source = chart(
        tmp_path / "chart", [configmap(data={"has": f"{{{{ .Capabilities.APIVersions.Has `{group}/v1` }}}}!"})]
    )
    app.deploy(source)
    assert data_of(cluster, ns) == {"has": "false!"}
    cluster.api.create(delete_later(crd(group)))
    wait_until(lambda: group in cluster.kubectl("api-versions").stdout, "the new kind")

    app.deploy(source)

    assert data_of(cluster, ns) == {"has": "true!"}


def test_a_key_with_no_value_is_no_change(app, cluster, ns):
    claim = pvc()
    claim["spec"]["storageClassName"] = None
    source = [claim, deployment("web", spec={"replicas": None})]
    app.deploy(source)
    cluster.kubectl("scale", "-n", ns, "deployment/web", "--replicas=2")

    assert app.plan(source).app["changes"] == []


def test_a_variable_that_is_given_twice_is_applied_truly_or_refused(app, cluster, ns):
    def source(*pairs):
        return [deployment("web", container={"env": [{"name": pair[0], "value": pair[1]} for pair in pairs]})]

    def live():
        [container] = cluster.api.get(*DEPLOYMENT, ns)["spec"]["template"]["spec"]["containers"]
        return tuple(each["name"] + each["value"] for each in container["env"])

    if app.engine.id in ("helm4", "kubectl"):
        cluster.kubectl("create", "-n", ns, "-f", "-", input=manifest(source("A1", "B1", "A2")))
        assert "A under `env` twice" in app.plan(source("A1", "B1", "A3"), "--adopt", expect=2).error["message"]
        app.deploy(source("A3", "B1"), "--adopt")
        assert sorted(live()) == ["A3", "B1"]
        return
    for pairs in (("A1", "B1", "A2"), ("A1", "B1", "A3"), ("A4", "B1"), ("B1",)):
        app.deploy(source(*pairs))
        assert live() == pairs


def test_items_that_share_a_patchs_key_arrive_as_declared(app, cluster, ns):
    def source(skew, kind):
        rules = [
            {"maxSkew": most, "topologyKey": "zone", "whenUnsatisfiable": when}
            for most, when in ((1, "DoNotSchedule"), (skew, "ScheduleAnyway"))
        ]
        ports = [{"name": each.lower(), "port": 53, "protocol": each} for each in ("TCP", "UDP")]
        dns = service("dns") | {"spec": {"type": kind, "ports": ports}}
        return [deployment("web", replicas=0, pod={"topologySpreadConstraints": rules}), dns]

    app.deploy(source(3, "NodePort"))
    app.deploy(source(4, "ClusterIP"))

    rules = cluster.api.get(*DEPLOYMENT, ns)["spec"]["template"]["spec"]["topologySpreadConstraints"]
    assert [rule["maxSkew"] for rule in rules] == [1, 4]
    app.inspect("--exit-code")
