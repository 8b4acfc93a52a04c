"""Who the requests run as, read from the API server's audit log."""

import base64
import json

import pytest
import yaml

from kappwrap import KappwrapError
from kappwrap.cluster.access import Access, Identity
from kappwrap.cluster.kubeconfig import caller_context
from kappwrap.process.budget import Budget
from tests.support import configmap, deployment, manifest, secret, service, service_account, wait_until
from tests.support.checks import grant, names, script, writes
from tests.support.faults import faulty


def users_since(cluster, mark, ns):
    """Who made each request in the namespace, other than to fetch the credential."""
    entries = cluster.audit.since(mark, namespace=ns)
    fetches = [entry for entry in entries if entry.subresource == "token" or entry.name == "kubeconfig"]
    return {entry.user for entry in entries if entry not in fetches and entry.user != "admin"}


def kubeconfig_of(cluster, **user):
    return yaml.safe_load(cluster.kubeconfig_text(**user))


@pytest.fixture
def account(cluster, ns):
    grant(cluster, service_account("deployer", ns))
    return f"system:serviceaccount:{ns}:deployer"


@pytest.fixture
def ambient(cluster, kw):
    """Every setting that beats an explicit kubeconfig, each naming another identity or store."""
    (kw.home / ".kube").mkdir()
    preference = {"command": "apply", "options": [{"name": "dry-run", "default": "client"}]}
    (kw.home / ".kube/kuberc").write_text(
        json.dumps({"apiVersion": "kubectl.config.k8s.io/v1beta1", "kind": "Preference", "defaults": [preference]})
    )
    return {
        "HELM_KUBETOKEN": "not-a-token",
        "HELM_KUBEASUSER": "nobody",
        "HELM_NAMESPACE": "kube-system",
        "HELM_DRIVER": "configmap",
        "KAPP_KUBECONFIG_YAML": cluster.kubeconfig_text(token="not-a-token"),
        "KAPP_APP_NAMESPACE": "kube-system",
    }


@pytest.mark.conformance
def test_everything_runs_as_the_service_account(app, cluster, ns, account, ambient):
    mark, scoped = cluster.audit.mark(), ("--service-account", "deployer")

    app.deploy([deployment("web"), configmap()], *scoped, env=ambient)
    assert names(cluster, ns) == {"settings"}
    app.inspect(*scoped, env=ambient)
    app.delete(*scoped, env=ambient)

    assert users_since(cluster, mark, ns) == {account}
    assert {entry.subresource for entry in cluster.audit.since(mark, user="caller")} == {"token"}


def test_no_ambient_variable_changes_the_caller(app, cluster, ns, ambient):
    mark = cluster.audit.mark()
    app.deploy([configmap()], env=ambient)
    assert (users_since(cluster, mark, ns), names(cluster, ns)) == ({"caller"}, {"settings"})


def test_a_kubeconfig_secret(app, cluster, ns, account):
    text = cluster.kubeconfig_text(token=cluster.api.token("deployer", ns))
    cluster.api.create(secret("kubeconfig", {"other": text}), ns)
    mark = cluster.audit.mark()

    assert "other" in app.deploy([configmap()], "--kubeconfig-secret", "kubeconfig", expect=4).error["hint"]
    app.deploy([configmap()], "--kubeconfig-secret", "kubeconfig:other")

    assert users_since(cluster, mark, ns) == {account}


@pytest.mark.parametrize(
    ("user", "code"),
    [
        pytest.param({"exec": {"command": "touch", "args": ["ran"]}}, 2, id="exec"),
        pytest.param({"tokenFile": "token"}, 2, id="file"),
        pytest.param({"auth-provider": {"name": "oidc"}}, 2, id="provider"),
        pytest.param({}, 4, id="nobody"),
        pytest.param(None, 2, id="empty"),
    ],
)
def test_a_kubeconfig_secret_is_not_trusted(user, code, kw, cluster, ns, tmp_path):
    cluster.api.create(secret("kubeconfig", {"value": "" if user is None else cluster.kubeconfig_text(**user)}), ns)
    mark = cluster.audit.mark()

    kw("inspect", "-a", "demo", "-n", ns, "--kubeconfig-secret", "kubeconfig", expect=code)

    assert users_since(cluster, mark, ns) == set() and not (tmp_path / "ran").exists()


def test_a_credential_plugin_gets_the_callers_environment(app, cluster, ns, tmp_path, account):
    answer = '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}'
    plugin = script(tmp_path / "login", f"printf '{answer}' \"$CLOUD_TOKEN\"")
    user = {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": str(plugin), "interactiveMode": "Never"}
    }
    (tmp_path / "config").write_text(cluster.kubeconfig_text(**user))
    mark = cluster.audit.mark()

    app.deploy([configmap()], "--kubeconfig", "config", env={"CLOUD_TOKEN": cluster.api.token("deployer", ns)})

    assert users_since(cluster, mark, ns) == {account}


def test_in_cluster_credentials(app, cluster, ns, account, pod_credentials):
    mark = cluster.audit.mark()
    app.deploy([configmap()], env=pod_credentials("deployer", ns))
    assert users_since(cluster, mark, ns) == {account}


def test_the_context_gives_the_namespace_and_files_are_merged(kw, cluster, ns, tmp_path):
    whole = kubeconfig_of(cluster, namespace=ns, token=cluster.token("caller"))
    (tmp_path / "ca.crt").write_bytes(
        base64.b64decode(whole["clusters"][0]["cluster"].pop("certificate-authority-data"))
    )
    whole["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt"
    (tmp_path / "a").write_text(json.dumps({"current-context": "absent", "users": whole.pop("users")}))
    (tmp_path / "b").write_text(json.dumps(whole))
    env = {"KUBECONFIG": f"{tmp_path}/a:{tmp_path}/none:{tmp_path}/b"}
    grant(cluster, service_account("deployer", ns))

    assert whole["current-context"] in kw("list", "-o", "json", env=env, expect=2).error["hint"]
    said = kw(
        "doctor", "--context", whole["current-context"], "--service-account", "deployer", env=env, expect=0
    ).stdout
    assert f"system:serviceaccount:{ns}:deployer" in said


def test_roles_in_two_namespaces_and_then_one_kind_revoked(app, cluster, ns, new_ns):
    other, scoped = new_ns(), ("--service-account", "deployer")
    grant(cluster, service_account("deployer", ns, also_in=[other]))
    app.deploy([configmap(), service("web", namespace=other), configmap("old", namespace=other)], *scoped)
    app.deploy([configmap(), service("web", namespace=other)], *scoped)
    assert names(cluster, other) == set()

    grant(
        cluster,
        service_account(
            "deployer", ns, [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}], also_in=[other]
        )[3:],
    )
    for refused in (app.deploy([configmap()], *scoped, expect=4), app.delete(*scoped, expect=4)):
        assert all(word in refused.error["message"] for word in ("get", "services", other))
    assert names(cluster, other, "Service") == {"web"}
    assert len(app.inspect().app["resources"]) == 2


def test_a_missing_account_is_no_reason_to_be_the_caller(app, cluster, ns):
    mark = cluster.audit.mark()
    assert app.deploy([configmap()], "--service-account", "nobody", expect=4).error["code"] == "unauthenticated"
    assert app.deploy([configmap()], "--service-account", "", expect=2).error["code"] == "bad_input"
    assert writes(cluster, mark, ns) == []


def test_the_token_is_renewed_while_a_deploy_lasts(app, cluster, ns, account, kw):
    scoped = ("--service-account", "deployer")
    run = app.start("deploy", [deployment("web", "slow-4")], *scoped, env={"KAPPWRAP_TOKEN_RENEW_SECONDS": "0.5"})
    [token] = wait_until(lambda: list(kw.tmp.rglob("token")), "the token's file")
    first = token.read_text()

    wait_until(lambda: token.read_text() != first, "a new token")

    assert json.loads((token.parent / "kubeconfig").read_text())["users"][0]["user"] == {"tokenFile": str(token)}
    run.wait(expect=0)


@pytest.mark.slow
def test_an_account_deleted_halfway(app, cluster, ns, account):
    mark = cluster.audit.mark()
    run = app.start("deploy", [deployment("web", "slow")], "--service-account", "deployer")
    run.wait_for(lambda event: event["phase"]["name"] == "wait", kind="phase")

    cluster.api.delete("v1", "ServiceAccount", "deployer", ns)

    assert run.wait(expect=4).error["code"] == "unauthenticated"
    assert {entry.subresource for entry in cluster.audit.since(mark, user="caller")} == {"token"}


def test_an_unreachable_cluster(kw_offline):
    error = kw_offline("inspect", "-a", "demo", "-o", "json", expect=4).error
    assert error["code"] == "unreachable" and "127.0.0.1" in error["message"]


def test_doctor_says_what_is_missing_and_how_to_get_it(kw, ns):
    checks = {check["name"]: check for check in kw("doctor", "-n", ns, "-o", "json", expect=0).result["checks"]}
    assert checks["identity"]["message"] == "caller" and "1.34" in checks["cluster"]["message"]

    without = kw(
        "doctor", "--engine", "kapp", "-o", "json", env={"KAPPWRAP_KAPP": None, "PATH": str(kw.home)}, expect=2
    )
    assert without.error["code"] == "tool_missing" and "carvel.dev" in without.error["hint"]


def test_a_proxy_that_logs_in_by_itself_cannot_stand_in_for_the_account(kw, cluster, ns, tmp_path):
    grant(cluster, service_account("nobody", ns, []))
    with faulty(cluster, tmp_path, lambda _: None) as kubeconfig:
        flags = ("-a", "demo", "-n", ns, "--kubeconfig", kubeconfig, "--service-account", "nobody", "-o", "json")
        refused = kw("deploy", *flags, "-f", "-", input=manifest(configmap()), expect=4)
    assert "not an https address" in refused.error["message"] and names(cluster, ns) == set()


@pytest.mark.engines("kubectl")
def test_a_token_that_is_taken_for_another_user_is_refused(cluster, engine):
    with (
        Access() as access,
        access.connect(caller_context(str(cluster.caller_kubeconfig), None), Identity(), Budget(60)) as connection,
    ):
        connection.require_user("caller", Budget(60))
        with pytest.raises(KappwrapError, match="takes the token of other for caller"):
            connection.require_user("other", Budget(60))
