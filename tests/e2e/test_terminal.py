"""What people and CI runners see while a run lasts."""

import os
import re
import subprocess
import sys

import pytest
from devkit.terminal import Terminal

from tests.support import configmap, deployment, wait_until
from tests.support.checks import config, names


@pytest.fixture
def describe(tmp_path, ns):
    return lambda *objects: config(
        tmp_path, apps={"demo": {"namespace": ns, "engine": "kubectl", "manifests": list(objects)}}
    )


@pytest.fixture
def terminal(kw):
    return lambda *args, columns=100, **env: Terminal(args, os.environ | kw.env | env, kw.cwd, columns)


@pytest.mark.parametrize(("answer", "code", "made"), [("y", 0, {"settings"}), ("", 6, set())], ids=["yes", "no"])
def test_on_a_terminal_the_plan_is_shown_and_confirmed(answer, code, made, terminal, describe, cluster, ns):
    describe(configmap())
    with terminal("deploy") as screen:
        screen.until("[y/N]")
        assert "+  key: value" in screen.raw and names(cluster, ns) == set()
        screen.type(f"{answer}\n")
        assert screen.wait() == code
    assert names(cluster, ns) == made


def test_the_live_view_in_a_narrow_window_without_colour(terminal, describe):
    describe(deployment("a-rather-long-name-for-a-deployment", "slow-3"), configmap())
    with terminal("deploy", "-y", columns=50, NO_COLOR="1") as screen:
        assert screen.wait() == 0
    assert re.search(r"━+─+ 1/2 ready", screen.raw) and "…" in screen.raw
    assert not re.search(r"\x1b\[3\dm", screen.raw)
    assert "deployed" in screen.raw.splitlines()[-1]


@pytest.mark.parametrize("runner", ["GITHUB_ACTIONS", "GITLAB_CI"])
def test_a_ci_log_has_groups_and_obeys_no_pod(runner, kw, describe, tmp_path):
    describe(deployment("web", "crash-noisy"), configmap(data={"text": "::warning::mine\n##[error]mine"}))
    env = {runner: "true", "GITHUB_STEP_SUMMARY": tmp_path / "summary", "KAPPWRAP_HEARTBEAT_SECONDS": "0.5"}

    log = kw("deploy", "--fail-after", "3s", env=env, expect=1).stderr

    commands = re.findall(r"^\s*::(\w+)", log, re.MULTILINE)
    assert "still in wait, for Deployment" in log and "##[" not in log and "error::" in log
    if runner == "GITHUB_ACTIONS":
        assert commands == ["group", "endgroup", "group", "endgroup", "error"] and "\x1b" not in log
        assert "fatal: simulated crash" in (tmp_path / "summary").read_text()
    else:
        assert commands == [] and log.count("section_start") == log.count("section_end") == 2
        assert "\x1b" not in log.replace("\x1b[0K", "")


@pytest.mark.parametrize("output", ["text", "jsonl"])
def test_a_closed_pipe_does_not_stop_a_deploy(output, kw, describe, cluster, ns):
    describe(deployment("web", "slow-1"), configmap())
    readable, writable = os.pipe()
    os.close(readable)
    argv = [sys.executable, "-m", "kappwrap", "deploy", "-o", output]
    assert subprocess.run(argv, env=os.environ | kw.env, cwd=kw.cwd, stdout=writable, stderr=writable).returncode == 0
    os.close(writable)
    wait_until(lambda: names(cluster, ns) == {"settings"}, "the objects")


def test_quiet_says_nothing_on_success(kw, describe):
    describe(configmap())
    done = kw("deploy", "-q", expect=0)
    assert done.stdout + done.stderr == ""
