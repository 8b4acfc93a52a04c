"""A real Kubernetes control plane as plain processes on 127.0.0.1, with one simulated node."""

import base64
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import psutil

from devkit import ROOT, TOOLS, controlplane, pki
from devkit.api import UNAVAILABLE, Api
from devkit.audit import COMPONENTS, POLICY, Audit
from devkit.locks import exclusive
from devkit.ports import free_ports
from devkit.toolchain import tool
from devkit.waiting import wait_until

SHARED = TOOLS / "sandbox"  # the one that scripts/sandbox leaves running
PROCESSES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "node")
SEATS = 1000
PORT_TRIES = 5


class SandboxError(Exception):
    """The sandbox did not start."""


class PortTakenError(SandboxError):
    """Another program took a port between its being chosen and its server's start."""


class Sandbox:
    """A handle on the sandbox in a folder. Any number of processes may hold one.

    Each handle has a seat: its own tokens for the users `admin` and `caller`. Its audit reader leaves out
    the other seats, so a test can prove what `caller` did not do while other tests are running.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca = folder / "ca.crt"
        self._config = json.loads((folder / "sandbox.json").read_text())
        self.port: int = self._config["ports"]["api"]
        self.server = f"https://127.0.0.1:{self.port}"

    @classmethod
    def start(cls, folder: Path | None = None, *, detached: bool = False) -> Self:
        """Starts one in a new folder. Unless detached, it stops by itself when this process is gone."""
        for program in PROCESSES[:-1]:
            tool(program)
        for _ in range(PORT_TRIES - 1):
            with suppress(PortTakenError):
                return cls._start_once(folder, detached)
        return cls._start_once(folder, detached)

    @classmethod
    def _start_once(cls, folder: Path | None, detached: bool) -> Self:
        if folder is None:
            folder = Path(tempfile.mkdtemp(prefix="sandbox-"))
        else:
            folder.mkdir(mode=0o700, parents=True)
        ports = dict(zip(("api", "etcd", "peer"), free_ports(3), strict=True))
        (folder / "sandbox.json").write_text(json.dumps({"ports": ports, "secret": secrets.token_hex(16)}))
        if not detached:
            _record(folder / "owner.pid", os.getpid())
        sandbox = cls(folder)
        try:
            sandbox._boot()
        except BaseException:
            sandbox.stop()
            raise
        return sandbox

    @classmethod
    def running(cls, folder: Path = SHARED) -> Self | None:
        """The sandbox in that folder, if it finished starting and all its processes live."""
        if not (folder / "ready").exists():
            return None
        sandbox = cls(folder)
        return sandbox if all(map(sandbox.process, PROCESSES)) else None

    def stop(self) -> None:
        """Kills its processes and removes its folder."""
        for name in PROCESSES:
            self._kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @cached_property
    def api(self) -> Api:
        return Api(self.port, self.ca, self.token("admin"))

    @cached_property
    def audit(self) -> Audit:
        return Audit(self.folder / "audit.log", self.api, self.seat)

    @cached_property
    def seat(self) -> int:
        with exclusive("seats"), (self.folder / "seats").open("ab") as tally:
            tally.write(b".")
            return tally.tell() % SEATS

    @cached_property
    def admin_kubeconfig(self) -> Path:
        return self._write_kubeconfig(f"admin-{self.seat}", self.token("admin"))

    @cached_property
    def caller_kubeconfig(self) -> Path:
        return self._write_kubeconfig(f"caller-{self.seat}", self.token("caller"))

    def token(self, user: str, seat: int | None = None) -> str:
        return f"{user.removeprefix('system:')}-{self.seat if seat is None else seat}-{self._config['secret']}"

    def kubeconfig_text(self, namespace: str = "default", **user: object) -> str:
        """A self-contained kubeconfig whose user has the given fields, such as `token`."""
        cluster = {"server": self.server, "certificate-authority-data": _base64(self.ca)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        return json.dumps(config, indent=2)

    def client_certificate(self, user: str, *groups: str) -> dict[str, str]:
        """Fields for `kubeconfig_text` that log in by certificate."""
        subject = "".join([f"/CN={user}", *(f"/O={group}" for group in groups)])
        certificate, key = pki.issue(self.folder, f"client-{secrets.token_hex(4)}", subject)
        return {"client-certificate-data": _base64(certificate), "client-key-data": _base64(key)}

    def kubectl(self, *args: object, **options: object) -> subprocess.CompletedProcess[str]:
        return self.run("kubectl", *args, **options)

    def helm(self, *args: object, major: int = 4, **options: object) -> subprocess.CompletedProcess[str]:
        return self.run(f"helm{major}", *args, **options)

    def kapp(self, *args: object, **options: object) -> subprocess.CompletedProcess[str]:
        return self.run("kapp", *args, **options)

    def run(
        self,
        program: str,
        *args: object,
        input: str = "",
        check: bool = True,
        kubeconfig: Path | None = None,
        timeout: float = 300,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a bare engine, as admin unless given a kubeconfig, with none of this process's variables."""
        config = str(kubeconfig or self.admin_kubeconfig)
        argv = [str(tool(program)), f"--kubeconfig={config}", *map(str, args)]
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder / "home"), "KUBECONFIG": config}
        done = subprocess.run(argv, input=input, env=env, capture_output=True, text=True, timeout=timeout)
        if check and done.returncode:
            raise AssertionError(f"{' '.join(argv)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def pause(self) -> None:
        """Freezes the API server: connections open, and nothing answers."""
        server = self._api_server()
        server.suspend()
        wait_until(lambda: _is_stopped(server), "the API server to freeze")

    def resume(self) -> None:
        self._api_server().resume()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def stop_api(self) -> None:
        """Kills the API server: watches break, and connections are refused."""
        self._kill("kube-apiserver")

    def start_api(self) -> None:
        self._spawn("kube-apiserver")
        self._await("the API server", lambda: self.api.request("GET", "/readyz"))

    def restart_api(self) -> None:
        self.stop_api()
        self.start_api()

    def process(self, name: str) -> psutil.Process | None:
        """A live process of this sandbox. Its start time tells it from a later one with the same id."""
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, started = (self.folder / f"{name}.pid").read_text().split()
            process = psutil.Process(int(pid))
            if abs(_start_time(process) - float(started)) < 1.5 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def _boot(self) -> None:
        pki.create_authority(self.folder)
        (self.folder / "home").mkdir()
        (self.folder / "audit-policy.json").write_text(json.dumps(POLICY))
        users = [(user, seat) for user in ("admin", "caller") for seat in range(SEATS)]
        users += [(user, 0) for user in COMPONENTS]
        lines = (f"{self.token(user, seat)},{user},seat-{seat},system:masters\n" for user, seat in users)
        (self.folder / "tokens.csv").write_text("".join(lines))
        self._spawn("node")  # first, because it is what cleans up if this process is killed
        self._spawn("etcd")
        self.start_api()
        for component in ("kube-controller-manager", "kube-scheduler"):
            self._write_kubeconfig(component, self.token(f"system:{component}", 0))
            self._spawn(component)
        for obj in controlplane.initial_objects():
            self.api.create(obj)
        self._await("the node", lambda: self.api.list("v1", "Node"))
        self._await("the controllers", lambda: self.api.find("v1", "ServiceAccount", "default", "default"))
        (self.folder / "ready").touch()

    def _spawn(self, name: str) -> None:
        # Collecting garbage less often trades some memory for CPU, which is what tests are short of.
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT / "scripts"), "GOGC": "200"}
        with (self.folder / f"{name}.log").open("ab") as log:
            child = psutil.Popen(
                controlplane.command(name, self._config["ports"]),
                cwd=self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        _record(self.folder / f"{name}.pid", child.pid)

    def _kill(self, name: str) -> None:
        process = self.process(name)
        if process and process.pid != os.getpid():
            with suppress(psutil.NoSuchProcess):
                process.kill()
                wait_until(lambda: not _has_threads(process), f"{name} to end")
                with suppress(psutil.TimeoutExpired):
                    process.wait(0)  # reaps it if it is our child
        (self.folder / f"{name}.pid").unlink(missing_ok=True)

    def _await(self, what: str, check: Callable[[], object]) -> None:
        def answered() -> object:
            for name in PROCESSES:
                if (self.folder / f"{name}.pid").exists() and not self.process(name):
                    log = (self.folder / f"{name}.log").read_text()[-4000:]
                    failure = PortTakenError if "address already in use" in log else SandboxError
                    raise failure(f"{name} exited:\n{log}")
            with suppress(*UNAVAILABLE):
                return check()
            return None

        wait_until(answered, what, timeout=180)

    def _api_server(self) -> psutil.Process:
        process = self.process("kube-apiserver")
        if process is None:
            raise SandboxError("the API server is not running")
        return process

    def _write_kubeconfig(self, name: str, token: str) -> Path:
        path = self.folder / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(self.kubeconfig_text(token=token))
        return path


def _record(path: Path, pid: int) -> None:
    path.write_text(f"{pid} {_start_time(psutil.Process(pid))}")


def _start_time(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()  # since boot, so that setting the clock changes nothing


def _has_threads(process: psutil.Process) -> bool:
    """A killed process shows as a zombie before its last thread has let go of its ports."""
    return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1


def _is_stopped(process: psutil.Process) -> bool:
    """SIGSTOP reaches one thread first, and on a busy machine the others answer a little longer."""
    with suppress(psutil.NoSuchProcess):  # a thread that has just ended
        return all(psutil.Process(thread.id).status() == psutil.STATUS_STOPPED for thread in process.threads())
    return False


def _base64(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
