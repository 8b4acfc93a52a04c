"""Charts, kustomizations, configuration files and transforms, and what bad input gets."""

import base64
import functools
import http.server
import sys
import threading

import pytest

import kappwrap
from tests.support import chart, configmap, crd, custom_resource, deployment, job, manifest
from tests.support.checks import config, data_of, hook, names, pod_uids, script, writes

TYPES = """apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
{{- range $key, $value := .Values }}
  {{ $key }}: {{ printf "%s %s" (kindOf $value) (toJson $value) | quote }}
{{- end }}
"""
LABELLER = f"""#!{sys.executable}
import json, sys
given = json.load(sys.stdin)
for item in given["items"]:
    item["metadata"].setdefault("labels", {{}}).update(given["functionConfig"])
json.dump(given, sys.stdout)
"""


def test_values_are_typed_as_helm_types_them_on_every_path(app, cluster, ns, tmp_path, kw):
    source = chart(tmp_path / "chart", {"map.yaml": TYPES})
    typed = [r"a=a\,b\\c", "b=20240101", "c=007", "d=1.10"]
    expected = {"a": r'string "a,b\\c"', "b": "int64 20240101", "c": 'string "007"', "d": 'string "1.10"'}

    app.deploy(source, *(f"--set={each}" for each in typed))
    assert data_of(cluster, ns) == expected
    config(tmp_path, apps={"demo": {"chart": "chart", "set": typed}})
    assert kw("render", "-o", "json").app["objects"][0]["data"] == expected
    described = kappwrap.App(name="demo", namespace=ns, chart=source, set=typed)
    assert kappwrap.plan(described, factory=kappwrap.Factory(cluster.caller_kubeconfig)).apps[0].changes == ()

    (tmp_path / "values.yaml").write_text("a: a,b\\c\nb: 20240101\nc: 007\nd: 1.10\n")
    app.deploy(source, "--values", "values.yaml")
    bare = cluster.helm("template", source, "--values", tmp_path / "values.yaml").stdout
    assert all(
        manifest_value.replace("\\", "\\\\").replace('"', '\\"') in bare
        for manifest_value in data_of(cluster, ns).values()
    )


def test_later_values_and_stronger_flags_win(kw_offline, tmp_path):
    chart(tmp_path / "chart", {"map.yaml": TYPES}, {"a": "chart", "gone": "chart"})
    (tmp_path / "one.yaml").write_text("a: one\nb: one\nnested: {x: 1, z: 1}\ngone: null")
    (tmp_path / "two.yaml").write_text("b: two\nc: two\nnested: {z: 2}")
    (tmp_path / "text").write_text("from a file")
    flags = [
        "--values",
        "one.yaml",
        "--values",
        "two.yaml",
        "--set-string",
        "c=1",
        "--set",
        "c=2",
        "--set-file",
        "d=text",
    ]

    [rendered] = kw_offline("render", "-a", "x", "--chart", "chart", *flags, "-o", "json").app["objects"]

    assert rendered["data"] == {
        "a": 'string "one"',
        "b": 'string "two"',
        "c": 'string "1"',
        "d": 'string "from a file"',
        "nested": 'map {"x":1,"z":2}',
    }


def test_a_crd_under_crds_is_updated_before_its_new_field_is_used(app, cluster, ns, tmp_path, delete_later):
    def version(**spec):
        definition = delete_later(crd(f"{ns}.example.test", properties={key: {"type": "integer"} for key in spec}))
        return chart(
            tmp_path / "chart", [custom_resource(definition, spec=spec)], files={"crds/widget.yaml": definition}
        )

    app.deploy(version(size=1))
    app.deploy(version(size=1, weight=2))
    assert cluster.api.get(f"{ns}.example.test/v1", "Widget", "sample", ns)["spec"] == {"size": 1, "weight": 2}

    app.delete()
    assert cluster.api.list(f"{ns}.example.test/v1", "Widget", ns) == []


def test_a_chart_sees_the_real_cluster(app, cluster, ns, tmp_path):
    cluster.api.create(configmap("given", {"key": "found"}), ns)
    template = """apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  looked: {{ (lookup "v1" "ConfigMap" .Release.Namespace "given").data.key }}
  has: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.APIVersions.Has "batch/v1beta1" }}"
"""
    app.deploy(chart(tmp_path / "chart", {"map.yaml": template}))
    assert data_of(cluster, ns) == {"looked": "found", "has": "true false"}


@pytest.mark.engines("helm")
def test_the_record_keeps_what_helm_installed(app, cluster, ns, tmp_path):
    template = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: 'r{{ .Release.Revision }}'}\ndata: {key: x{{ randAlpha 9 }}}"
    )
    source = chart(tmp_path / "chart", {"map.yaml": template})
    app.deploy(source)
    app.deploy(source, "--redeploy")
    assert names(cluster, ns) == {"r2"}
    assert app.run("get manifest").app["objects"][0]["data"] == data_of(cluster, ns, "r2")


@pytest.mark.engines("helm")
def test_a_render_with_other_objects_than_the_plan_is_stopped(app, cluster, ns, tmp_path):
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x{{ randAlpha 9 | lower }}}"
    assert app.deploy(chart(tmp_path / "chart", {"map.yaml": template}), expect=6).error["code"] == "stale_plan"
    assert names(cluster, ns) == set()


@pytest.mark.engines("helm")
def test_such_a_render_is_stopped_before_anything_is_replaced(app, cluster, ns, tmp_path):
    app.deploy([configmap(data={"v": "1"}) | {"immutable": True}])
    templates = {
        "fixed.yaml": [configmap(data={"v": "2"}) | {"immutable": True}],
        "random.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x{{ randAlpha 9 | lower }}}",
    }
    app.deploy(chart(tmp_path / "chart", templates), "--allow-replace", expect=6)
    assert data_of(cluster, ns) == {"v": "1"}


@pytest.mark.engines("kapp", "kubectl")
def test_hooks_are_refused_unless_skipped(app, cluster, ns, tmp_path):
    source = chart(tmp_path / "chart", [configmap(), hook(job("migrate"), "pre-install"), hook(job("check"), "test")])
    refused = app.deploy(source, expect=2).error
    assert "Job migrate" in refused["message"] and "check" not in refused["message"]

    app.deploy(source, "--skip-hooks")
    assert (names(cluster, ns), names(cluster, ns, "Job", "batch/v1")) == ({"settings"}, set())


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_archive_a_repository_and_a_newer_chart_behind_an_unpinned_version(app, cluster, ns, tmp_path, repository):
    folder, url = repository

    def release(version):
        cluster.helm(
            "package", chart(tmp_path / "chart", [configmap(data={"v": version})], version=version), "-d", folder
        )
        cluster.helm("repo", "index", folder)

    release("1.0.0")
    app.deploy(["--chart", folder / "sample-1.0.0.tgz"])
    assert app.deploy(["--chart", "sample", "--repo", url]).app["status"] == "unchanged"
    release("2.0.0")
    assert app.deploy(["--chart", "sample", "--repo", url, "--chart-version", "1.0.0"]).app["status"] == "unchanged"
    app.deploy(["--chart", "sample", "--repo", url])
    assert data_of(cluster, ns) == {"v": "2.0.0"}


def test_a_kustomization(app, cluster, ns, tmp_path):
    (tmp_path / "k").mkdir()
    (tmp_path / "k/map.yaml").write_text(manifest(configmap()))
    (tmp_path / "k/kustomization.yaml").write_text("resources: [map.yaml]\nnamePrefix: my-\n")
    assert "-k" in app.deploy(["-f", "k"], expect=2).error["hint"]
    app.deploy(["-k", "k"])
    assert names(cluster, ns) == {"my-settings"}


def test_config_files_are_kept_byte_for_byte_and_roll_their_workloads(app, cluster, ns, tmp_path, kw):
    files = {"a.toml": "\ufeffx = 1\r\n\r\n".encode(), "b.properties": b"caf\xe9=1\n", "c.yaml": b"on: 0644 \t\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "app.env").write_text("# a comment\nexport MODE='a b' # why\n")
    user = deployment("web", container={"envFrom": [{"configMapRef": {"name": "conf"}}]})
    wanted = [{"name": "conf", "files": list(files), "envFiles": ["app.env"]}]
    keys = {"namespace": ns, "engine": app.engine.name, "manifests": [user, deployment("other")], "configFiles": wanted}
    config(tmp_path, apps={"demo": keys})

    def stored():
        live = cluster.api.get("v1", "ConfigMap", "conf", ns)
        binary = {key: base64.b64decode(text) for key, text in live["binaryData"].items()}
        return {key: text.encode() for key, text in live["data"].items()} | binary

    kw("deploy", expect=0)
    assert stored() == files | {"MODE": b"a b"}
    before = pod_uids(cluster, ns)
    (tmp_path / "c.yaml").write_text("on: 1")
    kw("deploy", expect=0)
    assert len(before & pod_uids(cluster, ns)) == 1
    kw("rollback", expect=0)
    assert stored() == files | {"MODE": b"a b"}


def test_transforms_run_in_order_on_a_chart(app, cluster, ns, tmp_path, kw):
    script(tmp_path / "label", LABELLER)
    chart(tmp_path / "chart", [configmap()])
    steps = [{"command": ["./label"], "config": {"a": "1", "b": "1"}}, {"command": ["./label"], "config": {"b": "2"}}]
    config(tmp_path, apps={"demo": {"namespace": ns, "engine": app.engine.name, "chart": "chart", "transforms": steps}})

    kw("deploy", expect=0)

    labels = cluster.api.get("v1", "ConfigMap", "settings", ns)["metadata"]["labels"]
    assert (labels["a"], labels["b"]) == ("1", "2")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        pytest.param("echo no good >&2; exit 3", "no good", id="fails"),
        pytest.param("sleep 600", "did not end", id="hangs"),
        pytest.param("echo '}{'", "did not print a ResourceList", id="garbage"),
        pytest.param("true", "did not print a ResourceList", id="silent"),
        pytest.param(
            """echo '{"kind": "ResourceList", "items": [], "results": [{"message": "too big"}]}'""",
            "too big",
            id="objects",
        ),
    ],
)
def test_a_bad_transform_stops_the_run_before_any_write(body, said, kw, cluster, ns, tmp_path):
    steps = [{"command": [script(tmp_path / "bad", body)], "timeout": "2s"}]
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [configmap()], "transforms": steps}})
    mark = cluster.audit.mark()

    assert said in kw("deploy", "--allow-empty", "-o", "json", expect=2).error["message"]

    assert writes(cluster, mark, ns) == kw.strays() == []


def test_one_object_twice_is_refused_naming_both_places(app, cluster, ns, tmp_path):
    (tmp_path / "a.yaml").write_text(manifest(configmap()))
    (tmp_path / "b.yaml").write_text("# first line\n" + manifest(configmap(namespace=ns)))
    mark = cluster.audit.mark()

    message = app.deploy(["-f", "a.yaml", "-f", "b.yaml"], expect=2).error["message"]

    assert "a.yaml:2" in message and "b.yaml:3" in message
    assert writes(cluster, mark, ns) == []


def test_a_folder_is_read_whole_and_its_other_files_are_skipped(kw_offline, tmp_path):
    (tmp_path / "k8s/deep").mkdir(parents=True)
    (tmp_path / "k8s/a.yml").write_bytes(manifest(configmap("a")).replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "k8s/deep/b.JSON").write_text(manifest(configmap("b")).removeprefix("---\n"))
    (tmp_path / "k8s/empty.yaml").write_text("# nothing yet\n---\n")
    (tmp_path / "k8s/README.md").write_text("# Not: [yaml")
    (tmp_path / "k8s/.a.yaml").write_text("an editor's: [copy")
    (tmp_path / "k8s/deep/loop").symlink_to(tmp_path / "k8s")

    objects = kw_offline("render", "-a", "x", "-f", "k8s", "-o", "json").app["objects"]

    assert [obj["metadata"]["name"] for obj in objects] == ["a", "b"]


@pytest.mark.parametrize("asks", ["", "{{ .Capabilities.KubeVersion.Version }}"], ids=["pure", "reads-the-cluster"])
def test_block_scalars_arrive_as_bare_helm_installs_them(asks, app, cluster, ns, new_ns, tmp_path):
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}\ndata:\n".format
    templates = {
        "folded.yaml": head("folded") + f"  f: >-\n    run\n      --port 80\n      --for={asks}\n  z: x\n",
        "last.yaml": head("last") + "  f: |\n    text",
    }
    source, bare = chart(tmp_path / "chart", templates), new_ns()
    cluster.helm("install", "bare", source, "-n", bare, major=3 if app.engine.id == "helm3" else 4)

    app.plan(source, "--out", "plan.json")
    app.kw("deploy", "--plan", "plan.json", env=app.engine.env, expect=0)

    assert all(data_of(cluster, ns, name) == data_of(cluster, bare, name) for name in ("folded", "last"))
    assert app.plan(source, "--set", "unused=1").app["changes"] == []


@pytest.mark.engines("kubectl")
def test_a_template_in_a_set_file_sees_the_cluster(app, cluster, ns, tmp_path):
    (tmp_path / "text").write_text("{{ .Capabilities.KubeVersion.Version }}")
    app.deploy(chart(tmp_path / "chart", [configmap(data={"v": "{{ tpl .Values.t . }}"})]), "--set-file", "t=text")
    assert data_of(cluster, ns) == {"v": cluster.api.request("GET", "/version")["gitVersion"]}


@pytest.mark.engines("kapp")
def test_kapps_config_needs_no_name_and_reaches_kapp(app, cluster, ns):
    app.deploy(
        [{"apiVersion": "kapp.k14s.io/v1alpha1", "kind": "Config", "additionalLabels": {"by": "config"}}, configmap()]
    )
    assert cluster.api.get("v1", "ConfigMap", "settings", ns)["metadata"]["labels"]["by"] == "config"
