"""Into kappwrap, between engines, and on to GitOps."""

import base64
import io
import json
import socket
import subprocess
import tarfile

import pytest
import yaml
from devkit.ports import free_ports

from tests.support import (
    ENGINES,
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
    statefulset,
    tool,
    wait_until,
)
from tests.support.checks import actions, config, data_of, hook, names, pod_uids

# The bcrypt hash of the password below, since the registry accepts no other kind.
LOGIN, HTPASSWD = "tester:not-a-real-one", "tester:$2b$04$EWxI1RNV/TF981gzsUm9cOxebE/gUmaUu9K23BJiRvOOIAlBDgVO6"


def workloads(**data):
    claims = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": pvc()["spec"]}]}
    nightly = {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "nightly"},
        "spec": {"schedule": "0 0 31 2 *", "jobTemplate": {"spec": job()["spec"]}},
    }
    return [
        deployment("web", replicas=2),
        service("web"),
        statefulset("db", spec=claims),
        job("task"),
        nightly,
        configmap(data=data),
    ]


def marks_of(cluster, ns):
    metadata = cluster.api.get("v1", "ConfigMap", "settings", ns)["metadata"]
    found = {"kapp": "kapp.k14s.io/app", "helm": "meta.helm.sh/release-name", "kubectl": "kappwrap.dev/app"}
    return {name for name, key in found.items() if key in metadata.get("labels", {}) | metadata.get("annotations", {})}


@pytest.mark.engines("helm")
@pytest.mark.parametrize("start", ["kappwrap", "bare-helm", "bare-kapp"])
def test_all_six_moves_restart_nothing_and_keep_no_dropped_field(start, app, cluster, ns, kw, bare_deploy):
    data = dict.fromkeys("abcdefg", "x")
    route = (
        ["helm", "kubectl", "kapp", "kubectl", "helm", "kapp"]
        if start == "bare-kapp"
        else ["kapp", "kubectl", "helm", "kubectl", "kapp", "helm"]
    )
    first = app.but(engine=ENGINES["kapp"]) if start == "bare-kapp" else app
    first.deploy(workloads(**data)) if start == "kappwrap" else bare_deploy(first, workloads(**data))
    wait_until(lambda: app.inspect("--exit-code", expect=None).code == 0, "readiness")
    pods, selector = pod_uids(cluster, ns), cluster.api.get("v1", "Service", "web", ns)["spec"]["selector"]

    for name in route:
        there = app if name == "helm" else app.but(engine=ENGINES[name])
        assert "migrate" in there.deploy(workloads(**data), expect=6).error["hint"]
        assert [change["diff"] for change in app.run("migrate", "--to", name).app["changes"]] == [""] * 6
        data.popitem()
        assert actions(there.deploy(workloads(**data))) == {("change", "settings")}
        assert (data_of(cluster, ns), marks_of(cluster, ns), pod_uids(cluster, ns)) == (data, {name}, pods)
        assert cluster.api.get("v1", "Service", "web", ns)["spec"]["selector"] == selector
        assert bool(cluster.api.list("v1", "Secret", ns, labels="owner=helm")) == (name == "helm")

    app.run("rollback", "--to", "6")
    assert len(data_of(cluster, ns)) > len(data) and pod_uids(cluster, ns) == pods


@pytest.mark.engines("helm")
def test_a_migration_says_what_is_lost_and_can_be_killed_and_run_again(app, cluster, ns, tmp_path):
    many = [configmap(f"c{n}") for n in range(40)]
    app.deploy(chart(tmp_path / "chart", [*many, configmap(), deployment("web"), hook(job("backup"), "pre-upgrade")]))
    pods = pod_uids(cluster, ns)
    assert "Job backup" in app.run("migrate", "--to", "kapp", "--dry-run").app["warnings"][0]
    assert marks_of(cluster, ns) == {"helm"}

    run = app.start("migrate", "--to", "kapp")
    run.wait_for(lambda event: event["phase"]["name"] == "apply", kind="phase")
    run.kill()
    app.run("migrate", "--to", "kapp")

    assert (marks_of(cluster, ns), pod_uids(cluster, ns)) == ({"kapp"}, pods)
    assert cluster.api.list("v1", "Secret", ns, labels="owner=helm") == []


def test_an_object_caught_between_two_engines_is_still_pruned(app, cluster, ns):
    app.deploy([configmap(), configmap("caught")])
    between = {"labels": None, "annotations": None}
    cluster.api.patch("v1", "ConfigMap", "caught", ns, {"metadata": between})
    cluster.api.patch(
        "v1", "ConfigMap", "caught", ns, {"metadata": {"annotations": {"kappwrap.dev/passing-to": f"{ns}/demo"}}}
    )
    app.deploy([configmap()])
    assert names(cluster, ns) == {"settings"}


def test_import_gives_back_what_was_written_and_adopting_it_restarts_nothing(app, cluster, ns, kw, delete_later):
    definition = cluster.api.create(delete_later(crd(f"{ns}.example.test")))
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{definition['metadata']['name']}")
    written = [
        *workloads(key="value"),
        custom_resource(definition, spec={"size": 1}),
        pvc("own", labels={"pick": "me"}),
    ]
    cluster.kubectl("apply", "-n", ns, "-f", "-", input=manifest([*written, secret()]))
    wait_until(lambda: len(pod_uids(cluster, ns)) == 4, "the pods")
    pods = pod_uids(cluster, ns)

    imported = kw("import", "-n", ns, expect=0)

    def by_name(objects):
        return {
            (obj["kind"], obj["metadata"]["name"]): obj | {"metadata": obj["metadata"] | {"namespace": ns}}
            for obj in objects
        }

    del written[1]["spec"]["type"]  # ClusterIP is a default, even where it was spelled out
    assert by_name(yaml.safe_load_all(imported.stdout)) == by_name(written)
    assert "--show-secrets" in imported.stderr
    assert [obj["kind"] for obj in kw("import", "-n", ns, "-l", "pick=me", "-o", "json").app["objects"]] == [
        "PersistentVolumeClaim"
    ]
    only = kw(
        "import",
        "-n",
        ns,
        "--kind",
        "secrets",
        "--kind",
        "job",
        "--exclude-kind",
        "Job",
        "--show-secrets",
        "-o",
        "json",
    )
    assert [obj["data"] for obj in only.app["objects"]] == [data_of(cluster, ns, "credentials", "Secret")]
    app.deploy(imported.stdout, "--adopt")
    assert pod_uids(cluster, ns) == pods


@pytest.fixture
def registry(docker_registry, tmp_path):
    """Its address, and the variables of someone who has logged in."""
    (port,) = free_ports(1)
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    settings = {
        "version": 0.1,
        "storage": {"inmemory": {}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    (tmp_path / "config.json").write_text(
        json.dumps({"auths": {f"127.0.0.1:{port}": {"auth": base64.b64encode(LOGIN.encode()).decode()}}})
    )

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [docker_registry, "serve", tmp_path / "registry.yml"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(is_up, "the registry")
            yield f"127.0.0.1:{port}", {"DOCKER_CONFIG": str(tmp_path), "KAPPWRAP_ORAS": str(tool("oras"))}
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("controller", "layer", "kinds"),
    [
        ("flux", "application/vnd.cncf.flux.content.v1.tar+gzip", ["OCIRepository", "Kustomization"]),
        ("argocd", "application/vnd.oci.image.layer.v1.tar+gzip", ["Application"]),
    ],
)
def test_publish_is_reproducible_and_can_be_pulled(controller, layer, kinds, kw_offline, tmp_path, registry):
    host, env = registry
    config(tmp_path, apps={"demo": {"namespace": "prod", "manifests": [configmap()]}})

    def publish(tag, expect=0, **more):
        return kw_offline(
            "publish", f"oci://{host}/team/demo:{tag}", "--for", controller, "-o", "json", env=env | more, expect=expect
        )

    def oras(*args):
        return subprocess.run([tool("oras"), *args, "--plain-http"], env=env, capture_output=True, check=True).stdout

    assert publish("v0", expect=4, DOCKER_CONFIG=None).error["code"] == "unauthenticated"
    first, second = publish("v1").app, publish("v2").app

    assert first["artifact"] == second["artifact"] and [obj["kind"] for obj in first["objects"]] == kinds
    assert first["artifact"].partition("@")[2] in json.dumps(first["objects"][0]["spec"])
    [stored] = json.loads(oras("manifest", "fetch", first["artifact"].removeprefix("oci://")))["layers"]
    assert stored["mediaType"] == layer
    with tarfile.open(
        fileobj=io.BytesIO(oras("blob", "fetch", "-o", "-", f"{host}/team/demo@{stored['digest']}"))
    ) as archive:
        archive.extractall(tmp_path / "pulled", filter="data")
    assert kw_offline("render", "-a", "x", "-k", "pulled", "-o", "json").app["objects"] == [configmap(namespace="prod")]

    config(tmp_path, apps={"demo": {"manifests": [secret(data={"key": "secret://env/HOME"})]}})
    assert "never published" in publish("v3", expect=6).error["message"]


def test_a_chart_from_a_registry_and_no_login_when_restricted(app, cluster, ns, tmp_path, registry):
    host, env = registry
    cluster.helm("package", chart(tmp_path / "chart", [configmap()]), "-d", tmp_path)
    cluster.helm(
        "push",
        tmp_path / "sample-0.1.0.tgz",
        f"oci://{host}/charts",
        "--plain-http",
        "--registry-config",
        tmp_path / "config.json",
    )
    source = ["--chart", f"oci://{host}/charts/sample"]

    assert (
        "cannot fetch"
        in app.deploy(source, "--restricted", "--service-account", "x", env=env, expect=2).error["message"]
    )
    app.deploy(source, env=env)
    assert names(cluster, ns) == {"settings"}


def test_a_migration_does_not_run_a_spent_job_again(app, cluster, ns):
    app.deploy([job("task", spec={"ttlSecondsAfterFinished": 0}), configmap()])
    wait_until(lambda: not names(cluster, ns, "Job", "batch/v1"), "the Job's removal")
    mark = cluster.audit.mark()

    app.run("migrate", "--to", {"kapp": "helm", "helm": "kubectl", "kubectl": "kapp"}[app.engine.name])

    assert not [entry for entry in cluster.audit.since(mark, namespace=ns, resource="jobs") if entry.is_write]
    app.inspect("--exit-code")


@pytest.mark.engines("helm")
def test_a_bare_release_whose_upgrade_failed_is_not_migrated(app, cluster, ns, tmp_path, bare_deploy):
    bare_deploy(app, [configmap()])
    broken = chart(tmp_path / "broken", [configmap(data={"v": "2"}), hook(job("before", "crash"), "pre-upgrade")])
    assert cluster.helm("upgrade", app.name, broken, "-n", ns, check=False).returncode
    assert "is failed" in app.run("migrate", "--to", "kapp", expect=6).error["message"]
