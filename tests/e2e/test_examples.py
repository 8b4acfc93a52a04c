"""Everything in configs/, the demo, the installed package, and the formats that users have stored."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from kappwrap.spec.config import load_config
from tests.support import ROOT, USER_ENV, configmap, manifest, secret, wait_until
from tests.support.checks import data_of, names

CONFIGS, STORED = ROOT / "configs", ROOT / "tests/fixtures/v1"
PASSWORD = {"CACHE_PASSWORD": "not-a-real-one", "KAPPWRAP_PLAN_KEY": "not-a-real-key"}


def test_the_stack_uses_all_three_engines(kw, ns):
    deployed = kw("deploy", "-c", CONFIGS / "stack/kappwrap.yaml", "-n", ns, "-o", "json", env=PASSWORD, expect=0)
    assert [app["engine"] for app in deployed.result["apps"]] == ["helm", "kapp", "kubectl"]


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_ci_jobs_commands(name, kw, cluster, ns, tmp_path):
    jobs = yaml.safe_load((CONFIGS / "ci" / name).read_text())
    jobs = jobs.get("jobs", jobs)
    work = shutil.copytree(CONFIGS / "stack", tmp_path / "work")
    for job in (jobs["plan"], jobs["deploy"]):
        [command] = job.get("script") or [step["run"] for step in job["steps"] if "run" in step]
        kw(*shlex.split(command.removeprefix("exec "))[1:], "-n", ns, env=PASSWORD, cwd=work, expect=0)
    assert (work / "deploy.html").exists() and names(cluster, ns, "Deployment", "apps/v1") == {"api", "web"}


def test_the_indexed_jobs_shards_cover_the_fleet(kw, cluster, own_cluster, ns, tmp_path, pod_credentials):
    objects = {obj["kind"]: obj for obj in yaml.safe_load_all((CONFIGS / "fleet/job.yaml").read_text())}
    kw("deploy", "-a", "fleet", "-n", ns, "-f", CONFIGS / "fleet/job.yaml", expect=0)
    for name, target in {"eu": cluster, "asia": own_cluster}.items():
        cluster.api.create(secret(f"{name}-kubeconfig", {"value": target.caller_kubeconfig.read_text()}), ns)
    own_cluster.kubectl("create", "namespace", ns)
    (tmp_path / "kappwrap.yaml").write_text(objects["ConfigMap"]["data"]["kappwrap.yaml"])
    command = shlex.join(objects["Job"]["spec"]["template"]["spec"]["containers"][0]["command"][1:]).replace(
        "/fleet/", ""
    )

    shards = [
        kw(
            *shlex.split(command.replace("$(JOB_COMPLETION_INDEX)", index)),
            "-o",
            "json",
            env=pod_credentials("fleet", ns),
            expect=0,
        )
        for index in "01"
    ]

    assert sorted(shard.app["cluster"] for shard in shards) == ["asia", "eu"]
    assert "banner" in names(cluster, ns) & names(own_cluster, ns)


def test_the_controller(kw, cluster, ns, tmp_path):
    (tmp_path / "one.yaml").write_text(manifest(configmap()))
    env = os.environ | kw.env | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, CONFIGS / "controller.py", tmp_path, ns, "--once"], env=env, capture_output=True, text=True
    )
    assert (done.stdout, names(cluster, ns)) == ("one deploy ok\n", {"settings"})


@pytest.mark.slow
def test_the_demo():
    done = subprocess.run([ROOT / "scripts/demo"], env=USER_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [done.stdout.count(f"guestbook  {word}") for word in ("deployed", "deleted")] == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_does_the_main_job(route, kw, cluster, ns, tmp_path):
    def run(*argv, env=USER_ENV):
        subprocess.run(argv, env=env, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)

    if route == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "venv")
    run(
        "venv/bin/pip",
        "install",
        "--quiet",
        next(tmp_path.glob("dist/*.whl")) if route == "wheel" else f"git+{ROOT.as_uri()}",
    )
    flags, env = ("-a", "guestbook", "-n", ns, "--report", "report.html"), os.environ | kw.env

    run("venv/bin/kappwrap", "deploy", *flags, "-f", CONFIGS / "guestbook", env=env)
    run("venv/bin/kappwrap", "inspect", *flags, "--exit-code", env=env)
    assert names(cluster, ns) == {"web"} and list(tmp_path.glob("venv/lib/*/site-packages/kappwrap/py.typed"))
    run("venv/bin/kappwrap", "delete", *flags, env=env)
    assert names(cluster, ns) == set()


def test_what_format_1_stored_still_opens(kw, cluster, delete_later):
    """The files in tests/fixtures/v1 are never regenerated."""
    cluster.api.create(delete_later({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "stored-v1"}}))
    wait_until(lambda: cluster.api.find("v1", "ServiceAccount", "default", "stored-v1"), "the namespace")
    for obj in json.loads((STORED / "cluster.json").read_text()):
        cluster.api.create(obj)
    flags = ("-a", "shop", "-n", "stored-v1", "-o", "json")

    history = kw("history", *flags, expect=0).app["history"]
    assert [(each["revision"], each["status"], each["description"]) for each in history] == [
        (2, "deployed", "second"),
        (1, "superseded", "first"),
    ]
    assert kw("get", "values", *flags, "--revision", "1", expect=0).app["values"] == {"name": "one"}
    stale = kw("deploy", "--plan", "plan.json", "-o", "json", cwd=STORED, expect=6).error
    assert "the server was" in stale["message"]
    kw("rollback", *flags, expect=0)
    assert names(cluster, "stored-v1") == {"one"} and data_of(cluster, "stored-v1", "one") == {"key": "value"}
    assert [entry.key for entry in load_config(str(STORED / "kappwrap.yaml"), {}).entries] == [
        ("eu", "db"),
        ("us", "db"),
        ("eu", "web"),
    ]
