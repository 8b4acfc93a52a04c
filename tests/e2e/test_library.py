"""The public Python interface."""

import _thread
import base64
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import kappwrap
from kappwrap import App, CancelToken, Factory, KappwrapError
from tests.support import configmap, deployment, manifest, secret, service_account
from tests.support.checks import data_of, grant, names, writes


@pytest.fixture
def factory(cluster):
    return Factory(cluster.caller_kubeconfig, raw_options={"kapp": ["--app-changes-max-to-keep=5"]})


@pytest.mark.conformance
def test_a_deployer_runs_its_engine_and_nothing_else(factory, cluster, ns, engine):
    grant(cluster, service_account("deployer", ns))
    app, seen, mark = App(name="shop", namespace=ns, service_account="deployer"), [], cluster.audit.mark()

    with getattr(factory, f"new_{engine.name}")(app, cancel=CancelToken()) as deployer:
        deployer.deploy(manifest([configmap("old")]))
        run = deployer.deploy(
            manifest([configmap("new")]), started_applying=lambda: seen.append("started"), changed=seen.append
        )
        assert (run.exit_code, run.error, run.finished, names(cluster, ns)) == (0, None, True, {"new"})
        assert seen[0] == "started" and not seen[1].finished and seen[-1] == run and run.stdout

        meta = deployer.internal_app_meta()
        assert (meta.namespaces, [each.kind for each in meta.used_gks]) == ((ns,), ["ConfigMap"])
        assert len(cluster.api.list("v1", "ConfigMap", ns, labels=f"{meta.label_key}={meta.label_value}")) == 1
        assert deployer.inspect().stdout == f"ConfigMap {ns}/new\tready\n"

        failed = deployer.deploy(manifest([configmap("new"), deployment("bad", replicas=-1)]))
        assert failed.error.code == "engine_failed" and "bad" in failed.error.message and failed.stderr
        assert deployer.deploy("").error.code == "guard"
        assert deployer.delete().exit_code == 0 and names(cluster, ns) == set()

    assert {entry.user for entry in writes(cluster, mark, ns)} == {f"system:serviceaccount:{ns}:deployer"}
    assert not cluster.audit.since(mark, namespace=ns, resource="leases")


def test_a_deployer_needs_an_identity_unless_it_is_privileged(factory, cluster, ns, engine):
    app = App(name="shop", namespace=ns, engine=engine.name)
    with pytest.raises(KappwrapError, match="neither a service account"):
        factory.new_kapp(app)
    with factory.new_privileged(app) as deployer:
        assert deployer.deploy(manifest(configmap())).error is None


def test_the_whole_walk_from_many_threads_prints_nothing(factory, cluster, ns, engine, capfd):
    handlers, children = signal.getsignal(signal.SIGTERM), set(psutil.Process().children())

    def life(name):
        app, events = App(name=name, namespace=ns, engine=engine.name, manifests=[configmap(name)]), []
        results = [
            verb(app, factory=factory, on_event=events.append)
            for verb in (kappwrap.plan, kappwrap.deploy, kappwrap.inspect, kappwrap.rollback, kappwrap.delete)
        ]
        assert events[-1].to_dict()["result"] == results[-1].to_dict()
        return [result.exit_code for result in results]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(life, "abc")) == [[0, 0, 0, 1, 0]] * 3

    assert capfd.readouterr() == ("", "") and signal.getsignal(signal.SIGTERM) == handlers
    assert set(psutil.Process().children()) <= children


def test_a_cancel_token(factory, ns, engine):
    token, app = (
        CancelToken(),
        App(name="shop", namespace=ns, engine=engine.name, manifests=[deployment("web", "slow")]),
    )
    result = kappwrap.deploy(
        app,
        factory=factory,
        cancel=token,
        on_event=lambda event: event.kind == "output" and not token.cancelled and token.cancel(),
    )
    assert (result.error.code, result.apps[0].history[0].status) == ("cancelled", "interrupted")


def test_a_failure_is_in_the_result():
    assert kappwrap.deploy(App(name="Not Valid")).error.code == "bad_input"
    assert kappwrap.deploy(App(name="shop", files="not-a-list")).exit_code == 2
    with pytest.raises(KappwrapError, match="not allowed"):
        Factory(raw_options={"helm": ["--kube-token=x"]})


def test_the_exports_are_a_promise():
    assert " ".join(dir(kappwrap)) == (
        "App CancelToken CmdRunResult CmdRunResultBuffer Deployer Event Factory InternalAppMeta KappwrapError Result "
        "delete deploy inspect plan rollback"
    )
    assert all(callable(getattr(kappwrap, name)) for name in dir(kappwrap))


def test_the_buffer_is_bounded_and_thread_safe():
    buffer = kappwrap.CmdRunResultBuffer()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: (buffer.write_stdout("x" * 5000), buffer.write_stderr(b"e")), range(1000)))
    assert (len(buffer.copy().stdout), buffer.copy().stderr) == (2**20, "e" * 1000)


def test_ctrl_c_stops_the_run_before_it_is_raised(factory, cluster, ns):
    app = App(name="shop", namespace=ns, engine="kubectl", manifests=[deployment("web", "slow")])

    def interrupt(event):
        if event.to_dict().get("phase") == {"name": "wait", "state": "started", "seconds": None}:
            _thread.interrupt_main()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            kappwrap.deploy(app, factory=factory, on_event=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)

    assert cluster.api.list("coordination.k8s.io/v1", "Lease", ns) == []
    assert kappwrap.inspect(app, factory=factory).apps[0].history[0].status == "interrupted"


def test_a_deployer_honours_references_a_new_namespace_and_replacement(factory, cluster, new_ns, engine, monkeypatch):
    home = new_ns(create=False)
    app = App(name="shop", namespace=home, engine=engine.name, create_namespace=True, allow_replace=True)
    with factory.new_privileged(app) as deployer:
        for password in ("first-one", "second-one"):
            monkeypatch.setenv("PASSWORD", password)
            assert (
                deployer.deploy(manifest(secret(data={"p": "secret://env/PASSWORD"}) | {"immutable": True})).error
                is None
            )
            assert base64.b64decode(data_of(cluster, home, "credentials", "Secret")["p"]).decode() == password
