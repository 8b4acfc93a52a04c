"""Generated roles, missing rights, and descriptions that are not trusted."""

import json

import pytest

from tests.support import chart, configmap, deployment, job, manifest, secret, service, service_account
from tests.support.checks import config, grant, hook, names, writes

SCOPED = ("--service-account", "deployer")


def test_the_generated_roles_are_enough_for_a_whole_life(app, cluster, ns, tmp_path):
    own_role = service_account("runner", ns, [{"apiGroups": [""], "resources": ["endpoints"], "verbs": ["get"]}])
    hooks = (
        [hook(job("before"), "pre-install,pre-upgrade"), hook(job("after"), "post-upgrade")]
        if app.engine.name == "helm"
        else []
    )
    source = chart(
        tmp_path / "chart",
        [deployment("web", "{{ .Values.image }}"), service("web"), *own_role, *hooks],
        {"image": "ok"},
    )
    printed = app.run("rbac", source, *SCOPED).app["objects"]
    assert [obj["kind"] for obj in printed] == ["ServiceAccount", "Role", "RoleBinding"]
    assert not any(word in json.dumps(printed) for word in ("*", "escalate", 'bind"'))
    grant(cluster, printed)

    app.run("rbac", source, *SCOPED, "--check")
    app.deploy(source, *SCOPED)
    failed = app.deploy(source, *SCOPED, "--set", "image=crash", "--fail-after", "0", expect=1).app
    assert failed["blockers"][0]["logs"] and failed["warnings"] == []
    app.run("rollback", *SCOPED)
    app.inspect(*SCOPED, "--exit-code")
    app.delete(*SCOPED)
    assert names(cluster, ns, "Service") == set()


def test_all_missing_rights_are_named_before_the_first_write(app, cluster, ns):
    source = [deployment("web"), service("web"), configmap()]
    basics = {"apiGroups": ["*"], "resources": ["secrets", "configmaps", "leases"], "verbs": ["*"]}
    reading = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}
    mark = cluster.audit.mark()
    for rules in ([], [basics], [basics, reading]):
        grant(cluster, service_account("deployer", ns, rules))
        for refused in (app.deploy(source, *SCOPED, expect=4), app.run("rbac", source, *SCOPED, "--check", expect=4)):
            lines = refused.error["message"].split("\n")
            assert all(
                any("create" in line and f"{kind} in namespace {ns}" in line for line in lines)
                for kind in ("deployments.apps", "services")
            )
    assert writes(cluster, mark, ns) == []


@pytest.mark.parametrize(
    ("keys", "top", "said"),
    [
        pytest.param({"serviceAccount": None}, {}, "serviceAccount", id="blank-identity"),
        pytest.param({"namespace": "kube-system"}, {}, "home namespace", id="namespace"),
        pytest.param({"transforms": [{"command": ["true"]}]}, {}, "transforms", id="transforms"),
        pytest.param({}, {"secrets": {"s": {"type": "sops"}}}, "providers", id="providers"),
        pytest.param({}, {"clusters": {"c": {"context": "sandbox"}}}, "context", id="context"),
        pytest.param({"files": ["../outside.yaml"]}, {}, "outside", id="path"),
        pytest.param({"files": ["link.yaml"]}, {}, "outside", id="link"),
        pytest.param({"files": [], "chart": "chart"}, {}, "outside", id="chart-link"),
        pytest.param({"files": [], "chart": "hiding"}, {}, "outside", id="link-under-git"),
        pytest.param({"kustomize": "up"}, {}, "outside", id="kustomize-up"),
        pytest.param({"kustomize": "remote"}, {}, "not a local path", id="kustomize-remote"),
        pytest.param({"configFiles": [{"name": "c", "files": ["link.yaml"]}]}, {}, "outside", id="config-file"),
        pytest.param(
            {"manifests": [secret(data={"k": "secret://env/HOME"})]}, {}, "refuses secret references", id="env"
        ),
    ],
)
def test_restricted_refuses(keys, top, said, kw_offline, tmp_path):
    inside = tmp_path / "tenant"
    (tmp_path / "outside.yaml").write_text(manifest(configmap("outside")))
    (chart(inside / "chart", [configmap()]) / "stolen").symlink_to(tmp_path / "outside.yaml")
    (chart(inside / "hiding", [configmap()], files={".git/HEAD": "x"}) / ".git/stolen").symlink_to(
        tmp_path / "outside.yaml"
    )
    (inside / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    for name, base in {"up": "../..", "remote": "http://127.0.0.1:1/base.yaml"}.items():
        (inside / name).mkdir()
        (inside / name / "kustomization.yaml").write_text(f"resources: ['{base}']")
    path = config(inside, apps={"demo": {"serviceAccount": "deployer", "files": ["chart/templates"], **keys}}, **top)

    assert (
        said
        in kw_offline("deploy", "-c", path, "--restricted", "-n", "tenant", "-o", "json", expect=2).error["message"]
    )


def test_restricted_needs_a_namespace_and_an_identity_and_then_deploys(kw, cluster, ns, tmp_path):
    grant(cluster, service_account("deployer", ns))
    config(tmp_path, apps={"demo": {"manifests": [configmap()]}})
    kw("deploy", "--restricted", *SCOPED, expect=2)
    kw("deploy", "--restricted", "-n", ns, expect=2)
    kw("deploy", "--restricted", "-n", ns, *SCOPED, expect=0)
    assert names(cluster, ns) == {"settings"}


@pytest.mark.engines("helm")
def test_the_roles_cover_the_clusters_capabilities_an_upgrade_and_what_is_to_be_pruned(app, cluster, tmp_path):
    only = "{{{{ if {} }}}}\n{}{{{{ end }}}}".format
    templates = {
        "served.yaml": only(".Capabilities.APIVersions.Has `apps/v1/Deployment`", manifest(deployment("web"))),
        "later.yaml": only(".Release.IsUpgrade", manifest(hook(job("task"), "pre-upgrade"))),
    }
    source, scoped = chart(tmp_path / "chart", templates), ("--service-account", "deployer")
    grant(cluster, app.run("rbac", source, *scoped).app["objects"])
    app.deploy(source, *scoped)
    app.deploy(source, *scoped, "--redeploy")

    app.deploy([service("web")])

    assert "services" in app.run("rbac", source, *scoped, "--check", expect=4).error["message"]
