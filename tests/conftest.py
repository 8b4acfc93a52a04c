"""Options and fixtures for every test. Nothing here starts a cluster unless a fixture asks for one."""

import json
import os
import secrets
import signal
import socket
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import hypothesis
import pytest
from devkit.sandbox import SHARED
from devkit.toolchain import system_program

from tests.support import ENGINES, ROOT, ApiError, Sandbox, engines, namespace
from tests.support.apps import AppHandle
from tests.support.runs import Kappwrap

MARKERS = (
    "slow: runs only with --all",
    "conformance: runs on every engine, even without --all",
    "engines(*ids): applies only to these of kapp, helm3, helm4 and kubectl; helm means both majors",
)
# Variables that could point a test at the user's own clusters, logins or settings.
AMBIENT = ("KUBE", "HELM_", "KAPP_", "KAPPWRAP_", "XDG_", "VAULT_", "SOPS_", "DOCKER_CONFIG", "GITHUB_")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=50,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="slow tests too, and every test on every engine")
    parser.addoption("--engine", action="append", choices=[*ENGINES, "helm"], help="only this engine; repeatable")


def pytest_configure(config):
    # Under nohup every child would inherit the ignoring. A handler, unlike that, is reset when a child starts.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc):
    own_rows = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    own_names = {name.strip() for row in own_rows for name in (row.split(",") if isinstance(row, str) else row)}
    if "engine" in metafunc.fixturenames and "engine" not in own_names:
        narrowed = metafunc.definition.get_closest_marker("engines")
        chosen = engines.named(narrowed.args if narrowed else ENGINES)
        metafunc.parametrize("engine", chosen, ids=[each.id for each in chosen], indirect=True)


@pytest.hookimpl(trylast=True)  # after -k, so that `-k helm3` leaves Helm 3 as the only choice
def pytest_collection_modifyitems(config, items):
    if asked := config.getoption("engine"):
        dropped = {item for item in items if engines.engine_of(item) not in (None, *engines.named(asked))}
    else:
        dropped = set() if config.getoption("all") else engines.surplus(items)
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("all"):
            item.add_marker(pytest.mark.skip(reason="slow: runs with --all"))


@pytest.fixture(scope="session", autouse=True)
def _hidden_user(tmp_path_factory):
    """An empty HOME, and a kubeconfig for a port that this run holds shut: with none, engines try localhost:8080."""
    home = tmp_path_factory.mktemp("home")
    kubeconfig = tmp_path_factory.mktemp("no-cluster") / "kubeconfig"
    with pytest.MonkeyPatch.context() as patch, socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "none",
            "clusters": [{"name": "none", "cluster": {"server": f"https://127.0.0.1:{shut.getsockname()[1]}"}}],
            "users": [{"name": "none", "user": {"token": "no-cluster"}}],
            "contexts": [{"name": "none", "context": {"cluster": "none", "user": "none"}}],
        }
        kubeconfig.touch(mode=0o600)
        kubeconfig.write_text(json.dumps(config))
        for name in [name for name in os.environ if name.startswith(AMBIENT)]:
            patch.delenv(name)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each of thousands of runs compiles kappwrap again
        patch.setenv("HOME", str(home))
        patch.setenv("KUBECONFIG", str(kubeconfig))
        yield


@pytest.fixture(scope="session")
def cluster():
    """The sandbox of scripts/test, else that of `scripts/sandbox up`, else a new one. Other tests are using it."""
    if running := Sandbox.running(Path(os.environ.get("SANDBOX_FOLDER", SHARED))):
        yield running
    else:
        with Sandbox.start() as sandbox:
            yield sandbox


@pytest.fixture
def own_cluster():
    """A sandbox for this test alone: to freeze, to restart, or to be a second cluster."""
    with Sandbox.start() as sandbox:
        yield sandbox


@pytest.fixture
def delete_later(cluster):
    """Call it with an object, a cluster-scoped one say, to have it deleted after the test. Returns the object."""
    objects = []
    yield lambda obj: objects.append(obj) or obj
    for obj in objects:
        cluster.api.delete(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))


@pytest.fixture
def new_ns(cluster, delete_later):
    """Makes fresh namespaces. With create=False it only picks the name, and still cleans up."""

    def make(create=True):
        name = f"t-{secrets.token_hex(4)}"
        delete_later(namespace(name))
        if create:
            cluster.api.create(namespace(name))
            with suppress(ApiError):  # pods are refused until this exists, and the controller may or may not be first
                cluster.api.create(
                    {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, name
                )
        return name

    return make


@pytest.fixture
def ns(new_ns):
    return new_ns()


@pytest.fixture
def engine(request, monkeypatch):
    """Each engine in turn. Its variables are set in this process too, for tests of the library."""
    for name, value in request.param.env.items():
        monkeypatch.setenv(name, value)
    return request.param


@pytest.fixture
def kw(request, cluster, tmp_path):
    """The kappwrap command, as `caller` on the sandbox, in tmp_path."""
    with _command(request, tmp_path, {"KUBECONFIG": str(cluster.caller_kubeconfig)}) as command:
        yield command


@pytest.fixture
def kw_offline(request, tmp_path):
    """The kappwrap command with the engines but no cluster to reach."""
    with _command(request, tmp_path, {}) as command:
        yield command


@pytest.fixture
def app(kw, ns, engine):
    return AppHandle(kw, ns, engine)


@pytest.fixture(scope="session")
def corpus():
    folder = ROOT.parent / "shared/corpus"
    if not folder.is_dir():
        pytest.skip("the corpus of third-party apps is not part of the repository; it belongs in ../shared/corpus")
    return folder


@pytest.fixture(scope="session")
def chromium(pytestconfig):
    return _required(pytestconfig, "chromium")


@pytest.fixture(scope="session")
def docker_registry(pytestconfig):
    return _required(pytestconfig, "docker-registry")


@pytest.fixture
def browser(chromium):
    """A headless Playwright browser."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@contextmanager
def _command(request, cwd, env):
    engine = request.getfixturevalue("engine") if "engine" in request.fixturenames else None
    programs = engine.env if isinstance(engine, engines.Engine) else engines.program_variables()
    # Not under tmp_path, which is too long a place for a Unix socket.
    with tempfile.TemporaryDirectory(prefix="kw-", ignore_cleanup_errors=True) as folder:
        command = Kappwrap(programs | env, cwd, Path(folder))
        try:
            yield command
        finally:
            command.close()


def _required(config, package):
    program = system_program(package)
    if program is None:
        (pytest.fail if config.getoption("all") else pytest.skip)(f"{package} is missing: apt-get install {package}")
    return program
