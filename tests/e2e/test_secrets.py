"""Secret references, and that no secret value gets out."""

import base64
import json
import os
import subprocess

import pytest
from devkit.ports import free_ports

from tests.support import chart, configmap, deployment, job, secret, tool, wait_until
from tests.support.checks import config, data_of, hook, script, writes

CANARIES = ("canary-one-5f2b9c", "canary-two-77ad01")


def decoded(cluster, ns):
    return {
        key: base64.b64decode(value).decode() for key, value in data_of(cluster, ns, "credentials", "Secret").items()
    }


@pytest.fixture
def vault(tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    env = {"VAULT_ADDR": f"http://{address}", "VAULT_TOKEN": "root", "HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    argv = [
        tool("vault"),
        "server",
        "-dev",
        "-dev-no-store-token",
        "-dev-root-token-id=root",
        f"-dev-listen-address={address}",
    ]

    def run(*args):
        return subprocess.run([tool("vault"), *args], env=env, capture_output=True).returncode == 0

    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: run("kv", "put", "secret/team/db", "password=from-kv-two"), "Vault")
            assert run("secrets", "enable", "-path=old/kv", "-version=1", "kv") and run(
                "kv", "put", "old/kv/db", "password=from-kv-one"
            )
            yield env["VAULT_ADDR"]
        finally:
            server.terminate()


@pytest.fixture
def sops(tmp_path):
    made = subprocess.run([tool("age-keygen"), "-o", tmp_path / "age.key"], capture_output=True, text=True, check=True)
    (tmp_path / "enc.yaml").write_text("db:\n  password: from-sops\n")
    argv = [
        tool("sops"),
        "--disable-version-check",
        "-e",
        "-i",
        "--age",
        made.stderr.split()[-1],
        tmp_path / "enc.yaml",
    ]
    subprocess.run(argv, check=True)
    return {"KAPPWRAP_SOPS": tool("sops"), "SOPS_AGE_KEY_FILE": tmp_path / "age.key"}


def test_every_provider_and_all_failures_at_once(kw, cluster, ns, tmp_path, vault, sops):
    def describe(references):
        providers = {"vault": {"type": "vault", "address": vault}, "sops": {"type": "sops"}}
        return config(
            tmp_path, secrets=providers, apps={"demo": {"namespace": ns, "manifests": [secret(data=references)]}}
        )

    (tmp_path / "token").write_text("from-a-file\n")
    env = {**sops, "VAULT_TOKEN": "root", "PASSWORD": "from-env"}
    paths = [
        "env/ABSENT",
        "file/absent",
        "sops/enc.yaml#db.absent",
        "vault/secret/absent#x",
        "vault/old/kv/db#absent",
        "nowhere/x",
    ]
    mark = cluster.audit.mark()
    message = kw(
        "deploy",
        "-c",
        describe({f"k{n}": f"secret://{path}" for n, path in enumerate(paths)}),
        "-o",
        "json",
        env=env,
        expect=2,
    ).error["message"]
    assert all(path in message for path in paths) and writes(cluster, mark, ns) == []

    paths = [
        "env/PASSWORD",
        "file/token",
        "sops/enc.yaml#db.password",
        "vault/secret/team/db#password",
        "vault/old/kv/db#password",
    ]
    references = {f"k{n}": f"secret://{path}" for n, path in enumerate(paths)}
    used = kw("deploy", "-c", describe(references), "-o", "json", env=env, cwd=kw.home, expect=0).app["secrets"]

    assert list(decoded(cluster, ns).values()) == [
        "from-env",
        "from-a-file\n",
        "from-sops",
        "from-kv-two",
        "from-kv-one",
    ]
    assert used == list(references.values())


def test_a_canary_gets_nowhere(app, cluster, ns, kw, tmp_path):
    spies = {}
    for variable, program in app.engine.env.items():
        (tmp_path / variable).mkdir()
        spies[variable] = script(
            tmp_path / variable / variable.split("_")[1].lower(), f'echo "$@" >> {tmp_path}/argv; exec {program} "$@"'
        )
    leak = {"env": [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "credentials", "key": "password"}}}]}
    objects = [
        secret(data={"password": "{{ .Values.password }}", "same": "never-changes"}),
        configmap(data={"url": "db://u:{{ .Values.password }}@db"}),
        deployment("web", "{{ .Values.image }}", container=leak, replicas="{{ .Values.replicas }}"),
    ]
    source = chart(tmp_path / "chart", objects, {"image": "ok", "replicas": 1})
    template = source / "templates/objects.yaml"
    template.write_text(template.read_text().replace('"{{ .Values.replicas }}"', "{{ .Values.replicas }}"))
    (source / "templates/NOTES.txt").write_text("Log in with {{ .Values.password }}")
    said = []

    def run(verb, *flags, canary=1, output="jsonl", expect=0):
        given = (
            (source, "--set", "password=secret://env/PASSWORD") if verb in ("deploy", "plan", "render", "rbac") else ()
        )
        reports = [f"--report=report-{len(said)}.{ending}" for ending in ("json", "md", "xml", "html")]
        env = spies | {
            "PASSWORD": CANARIES[canary],
            "GITHUB_ACTIONS": "true",
            "GITHUB_STEP_SUMMARY": tmp_path / "summary",
        }
        said.append(app.run(verb, *given, *flags, *reports, "-v", output=output, env=env, expect=expect))
        return said[-1]

    run("plan", "--out", "first.plan", canary=0, output="text")
    run("deploy", canary=0, output="text")
    [rotation] = [change for change in run("plan", "--out", "second.plan").app["changes"] if change["kind"] == "Secret"]
    assert [line[:12] for line in rotation["diff"].split("\n") if line[0] in "+-"] == ["-  password:", "+  password:"]
    run("deploy", "--set", "replicas=-1", expect=1)
    assert (
        "P=***" in run("deploy", "--set", "image=crash-leaky", "--fail-after", "0", expect=1).app["blockers"][0]["logs"]
    )
    for verb in ("inspect", "history", "get manifest", "get values", "get notes", "render", "rbac"):
        run(verb, output="json")
    live = [*cluster.api.list("v1", "Secret", ns), *cluster.api.list("v1", "ConfigMap", ns)]
    assert app.run("get values", "--show-secrets").app["values"]["password"] == CANARIES[1]
    run("rollback", output="text")
    said.append(kw("import", "-n", ns, "--kind", "secret", expect=0))
    run("migrate", "--to", "kapp" if app.engine.name != "kapp" else "kubectl")
    run("delete")

    files = [
        path.read_text(errors="replace")
        for folder in (tmp_path, kw.home, kw.tmp)
        for path in folder.rglob("*")
        if path.is_file()
    ]
    for text in (*(each.stdout + each.stderr for each in said), *files, json.dumps([obj["metadata"] for obj in live])):
        for canary in CANARIES:
            assert canary not in text and base64.b64encode(canary.encode()).decode()[:20] not in text


def test_masked_output_cannot_be_applied(kw, ns, tmp_path):
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [secret()]}})
    rendered = kw("render", expect=0).stdout
    assert (
        kw("deploy", "-a", "demo", "-n", ns, "-f", "-", "-o", "json", input=rendered, expect=1).error["code"]
        == "rejected"
    )


def test_a_plan_file_holds_no_hash_to_guess_from(kw, ns, tmp_path):
    stamped = configmap(annotations={"checksum": "{{ .Values.p | sha256sum }}"}, data={"url": "u:{{ .Values.p }}@db"})
    chart(tmp_path / "chart", [secret(data={"p": "{{ .Values.p }}"}), stamped])

    def saved(password, **env):
        kw(
            "plan",
            "-a",
            "demo",
            "-n",
            ns,
            "--chart",
            "chart",
            "--set",
            f"p={password}",
            "--out",
            "plan",
            env=env,
            expect=0,
        )
        return (tmp_path / "plan").read_text()

    assert saved(CANARIES[0]) == saved(CANARIES[1])
    assert saved(CANARIES[0], KAPPWRAP_PLAN_KEY="key") != saved(CANARIES[1], KAPPWRAP_PLAN_KEY="key")
    kw("deploy", "--plan", "plan", "--set", f"p={CANARIES[1]}", expect=2)
    kw("deploy", "--plan", "plan", "--set", f"p={CANARIES[1]}", env={"KAPPWRAP_PLAN_KEY": "key"}, expect=0)


@pytest.mark.parametrize("beside", [[], [secret()]], ids=["alone", "beside-a-secret"])
def test_a_plan_file_pins_a_tag_that_looks_like_a_checksum(beside, kw, ns, tmp_path):
    def describe(commit):
        config(tmp_path, apps={"demo": {"namespace": ns, "manifests": [deployment("web", f"ok:{commit}"), *beside]}})

    describe("a" * 40)
    kw("plan", "--out", "plan", expect=0)
    describe("b" * 40)
    assert kw("deploy", "--plan", "plan", "-o", "json", expect=6).error["code"] == "stale_plan"


@pytest.mark.engines("helm")
def test_the_values_of_a_secret_that_is_a_hook_stay_masked(app, cluster, ns, tmp_path):
    held = hook(secret("{{ .Release.Name }}", {"p": "{{ .Values.p }}"}), "pre-install")
    source = chart(
        tmp_path / "chart", {"all.yaml": [held, configmap("{{ .Release.Name }}")], "NOTES.txt": "{{ .Values.p }}"}
    )
    app.deploy(source, "--set", f"p={CANARIES[0]}")
    cluster.helm("install", "bare", source, "-n", ns, "--set", f"p={CANARIES[0]}")

    for each in (app, app.but(name="bare")):
        assert each.run("get values").app["values"] == {"p": "***"} and each.run("get notes").app["notes"] == "***"


def test_a_value_of_several_short_lines_is_masked_in_a_log(kw, ns, tmp_path):
    uses = {"envFrom": [{"secretRef": {"name": "credentials"}}]}
    objects = [secret(data={"CONF": "user=admin\npass=canary-9x\n"}), job("task", "crash-leaky", container=uses)]
    config(tmp_path, apps={"demo": {"namespace": ns, "manifests": objects}})
    failed = kw("deploy", "-o", "jsonl", expect=1)
    assert "CONF=***" in str(failed.app["blockers"][0]["logs"]) and "canary-9x" not in failed.stdout


@pytest.mark.engines("helm")
def test_the_tests_of_a_bare_release_are_masked_too(app, cluster, ns, tmp_path):
    spec = {
        "restartPolicy": "Never",
        "containers": [{"name": "a", "image": "leaky", "envFrom": [{"secretRef": {"name": "credentials"}}]}],
    }
    check = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "check"}, "spec": spec}
    cluster.helm(
        "install", app.name, chart(tmp_path / "chart", [secret(data={"P": CANARIES[0]}), hook(check, "test")]), "-n", ns
    )
    assert "P=***" in str(app.run("test").app["checks"][0]["logs"])
