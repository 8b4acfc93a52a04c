"""The main job, alike on every engine."""

import json

import pytest

from tests.support import chart, configmap, crd, custom_resource, deployment, manifest, namespace, secret, service
from tests.support.checks import actions, data_of, image_of, names, pod_uids, writes

pytestmark = pytest.mark.conformance

TEMPLATE = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {key: "{{ .Values.key }}"}\n'


def test_a_whole_life(app, cluster, ns, kw):
    first = app.deploy([deployment("web"), service("web"), secret(), configmap("old")]).app
    assert (first["status"], first["engine"], first["revision"]) == ("succeeded", app.engine.name, 1)
    assert first["health"] == {"ready": 4, "progressing": 0, "pending": 0, "failed": 0, "total": 4}
    meta = first["meta"]
    assert {"Group": "apps", "Kind": "Deployment"} in meta["usedGKs"]
    assert meta["lastChange"]["namespaces"] == [ns]
    assert len(cluster.api.list("apps/v1", "Deployment", ns, labels=f"{meta['labelKey']}={meta['labelValue']}")) == 1

    wanted = [deployment("web", "ok:2"), service("web"), secret(), configmap("new")]
    assert actions(app.deploy(wanted)) == {("change", "web"), ("add", "new"), ("destroy", "old")}
    assert (names(cluster, ns), image_of(cluster, ns)) == ({"new"}, "ok:2")

    mark = cluster.audit.mark()
    assert app.deploy(wanted).app["status"] == "unchanged"
    seen = app.inspect("--exit-code").app
    assert writes(cluster, mark, ns) == []
    [web] = [each for each in seen["resources"] if each["kind"] == "Deployment"]
    assert "Pod" in [pod["kind"] for replica_set in web["children"] for pod in replica_set["children"]]

    app.delete()
    assert pod_uids(cluster, ns) == set()
    assert [each["metadata"]["name"] for each in cluster.api.list("v1", "ConfigMap", ns)] in ([], ["kube-root-ca.crt"])
    assert cluster.api.list("v1", "Secret", ns) == cluster.api.list("coordination.k8s.io/v1", "Lease", ns) == []
    assert app.inspect(expect=1).error["code"] == "not_found"
    assert app.delete().app["status"] == "unchanged"
    assert kw.strays() == kw.leftovers() == []


def test_a_chart(app, cluster, ns, tmp_path):
    source = chart(tmp_path / "chart", {"map.yaml": TEMPLATE, "NOTES.txt": "Hello {{ .Values.key }}"}, {"key": "a"})
    assert app.deploy(source, "--set", "key=b").app["notes"] == "Hello b"
    assert data_of(cluster, ns) == {"key": "b"}
    assert app.run("get values").app["values"] == {"key": "b"}

    app.deploy(source)

    assert data_of(cluster, ns) == {"key": "a"}


def test_a_custom_resource_listed_before_its_crd_and_namespace(app, cluster, ns, new_ns, delete_later):
    other = new_ns(create=False)
    definition = delete_later(crd(f"{ns}.example.test"))
    source = [custom_resource(definition, spec={"size": 1}, namespace=other), definition, namespace(other)]

    [unchecked] = [change for change in app.plan(source).app["changes"] if not change["checked"]]
    assert (unchecked["kind"], unchecked["errorClass"]) == ("Widget", None)
    assert "CustomResourceDefinition" in unchecked["message"]
    app.deploy(source)

    assert cluster.api.get(f"{ns}.example.test/v1", "Widget", "sample", other)["spec"] == {"size": 1}


def test_scalars_and_wrappers_arrive_as_kubectl_reads_them(app, cluster, ns, new_ns, delete_later):
    definition = cluster.api.create(delete_later(crd(f"{ns}.example.test")))
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{definition['metadata']['name']}")
    text = f"""
apiVersion: v1
kind: List
items:
- apiVersion: {ns}.example.test/v1
  kind: Widget
  metadata: {{name: sample}}
  spec:
    equals: =
    on: on
    quoted: ["y", "1e3", "08"]
    numbers: [0644, 1e3, 1.0, 20240101123456, 1.5]
    date: 2024-01-02
    text: "<no value> {{{{ .Values }}}} é 🚀 \\u2028"
    block: |
      one
      ---
      two
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleList
items:
- {{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: reader}}}}
"""
    reference = new_ns()
    cluster.kubectl("apply", "--server-side", "-n", reference, "-f", "-", input=text)

    app.deploy(text)

    ours, theirs = (cluster.api.get(f"{ns}.example.test/v1", "Widget", "sample", each) for each in (ns, reference))
    assert ours["spec"] == theirs["spec"]
    assert names(cluster, ns, "Role", "rbac.authorization.k8s.io/v1") == {"reader"}


def test_standard_input_and_namespace_flags(app, cluster, ns, new_ns):
    default, mapped = new_ns(), new_ns()
    text = manifest([configmap("plain"), configmap("named", namespace="elsewhere")])

    app.deploy(["-f", "-"], "--default-namespace", default, "--map-ns", f"elsewhere={mapped}", input=text)
    assert (names(cluster, default), names(cluster, mapped), names(cluster, ns)) == ({"plain"}, {"named"}, set())

    app.deploy(["-f", "-"], "--into-ns", ns, input=text)
    assert (names(cluster, default), names(cluster, mapped), names(cluster, ns)) == (set(), set(), {"plain", "named"})


def test_the_home_namespace_is_created_on_request_and_never_deleted(app, cluster, new_ns):
    flagged, declared = (app.but(namespace=new_ns(create=False)) for _ in range(2))
    assert "--create-namespace" in flagged.deploy([configmap()], expect=1).error["hint"]

    flagged.deploy([configmap()], "--create-namespace")
    declared.deploy([configmap(), namespace(declared.namespace, labels={"team": "a"})])
    declared.delete()

    assert names(cluster, flagged.namespace) == {"settings"}
    home = cluster.api.get("v1", "Namespace", declared.namespace)
    assert (home["status"]["phase"], home["metadata"]["labels"]["team"]) == ("Active", "a")


def test_the_bare_engine_still_works_on_it(app, cluster, ns, tmp_path):
    app.deploy(chart(tmp_path / "chart", {"map.yaml": TEMPLATE}), "--set", "key=b")

    if app.engine.name == "helm":
        major = int(app.engine.id[-1])
        [release] = json.loads(cluster.helm("list", "-n", ns, "-o", "json", major=major).stdout)
        assert (release["name"], release["status"], release["chart"]) == ("demo", "deployed", "sample-0.1.0")
        assert json.loads(cluster.helm("get", "values", "demo", "-n", ns, "-o", "json", major=major).stdout) == {
            "key": "b"
        }
        cluster.helm("uninstall", "demo", "-n", ns, major=major)
    elif app.engine.name == "kapp":
        assert "settings" in cluster.kapp("inspect", "-a", "demo.app", "-n", ns).stdout
        cluster.kapp("delete", "-a", "demo.app", "-n", ns, "-y", "--wait-check-interval=100ms")
    else:
        cluster.kubectl("delete", "configmap", "-n", ns, "-l", "kappwrap.dev/app=demo")
    assert names(cluster, ns) == set()
