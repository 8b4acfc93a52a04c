"""Hits deploys, rollbacks, deletes and migrations with faults. One plain deploy must then mend all."""

import argparse
import itertools
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from devkit.sandbox import Sandbox
from devkit.waiting import wait_until
from tests.support import ENGINES, chart, configmap, deployment, job, service
from tests.support.apps import AppHandle
from tests.support.checks import data_of, hook, image_of, names
from tests.support.runs import Kappwrap

VERBS = {"deploy": 5, "rollback": 2, "delete": 2, "migrate": 2}
FAULTS = {"sigkill": 5, "sigkill-all": 3, "sigterm": 3, "frozen": 2, "paused": 2, "restarted": 1, "rivals": 3}
_STOP = threading.Event()
LEASE = {"KAPPWRAP_LEASE_SECONDS": "9"}  # so that a frozen holder is replaced soon


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="on each engine")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--engine", action="append", choices=list(ENGINES))
    options = parser.parse_args(argv)
    engines = options.engine or list(ENGINES)
    with ThreadPoolExecutor(len(engines)) as threads:
        try:
            failures = sum(threads.map(lambda name: run(name, options.rounds, options.seed), engines))
        finally:
            _STOP.set()  # on a signal, each engine ends with its round
    return int(failures > 0)


def run(engine: str, rounds: int, seed: str) -> int:
    """On a sandbox of its own, since its API server is hit too. Returns 1 at the first failure."""
    passed, hits = 0, Counter()
    with Sandbox.start() as sandbox, tempfile.TemporaryDirectory(prefix="kw-") as folder:
        kw = Kappwrap({"KUBECONFIG": str(sandbox.caller_kubeconfig)}, Path(folder), Path(folder))
        trial = Trial(sandbox, AppHandle(kw, "default", ENGINES[engine]))
        try:
            trial.mend(random.Random(seed), "deploy")
            for number in itertools.takewhile(lambda _: not _STOP.is_set(), range(rounds)):
                chooser = random.Random(f"{seed} {engine} {number}")
                verb, fault = (chooser.choices(list(each), list(each.values()))[0] for each in (VERBS, FAULTS))
                try:
                    hits[fault] += trial.round(chooser, verb, fault)
                    passed += 1
                except (AssertionError, TimeoutError) as error:
                    print(f"{engine}, round {number}, {verb} hit by {fault}: FAILED\n{error}", flush=True)
                    break
        finally:
            kw.close()
    print(
        f"{engine}: {passed} rounds passed; faults that hit a live run: {dict(sorted(hits.items()))}",
        flush=True,
    )
    return int(passed < rounds)


def _kill_strays(run) -> int:
    """All but the guard of the private folder, whose disk would go with the machine."""
    killed = 0
    for process in run.strays():
        with suppress(psutil.Error):
            if "rm -rf" not in " ".join(process.cmdline()):
                process.kill()
                killed += 1
    return killed


class Trial:
    def __init__(self, sandbox: Sandbox, app: AppHandle) -> None:
        self.sandbox, self.app = sandbox, app
        self.busy_for = 1.0  # how long the last plain deploy held its lock; faults fall within that

    def round(self, chooser: random.Random, verb: str, fault: str) -> bool:
        victim = self.start(chooser, verb)
        victim.wait_for(lambda event: event["phase"]["name"] == "lock", kind="phase")
        time.sleep(chooser.uniform(0, self.busy_for * (0.6 if verb == "delete" else 1)))
        is_hit = victim.process.poll() is None
        runs = [victim]
        if fault == "sigkill-all":  # as when the machine's job runner ends a whole tree
            victim.signal(signal.SIGSTOP)
            wait_until(lambda: not _kill_strays(victim), "the end of the tree")
        if fault in ("sigkill", "sigkill-all", "sigterm", "frozen"):
            victim.signal({"sigterm": signal.SIGTERM, "frozen": signal.SIGSTOP}.get(fault, signal.SIGKILL))
        elif fault == "paused":
            with self.sandbox.paused():
                time.sleep(chooser.uniform(0.5, 8))
        elif fault == "restarted":
            self.sandbox.restart_api()
        else:
            runs += [self.start(chooser, "deploy" if verb != "migrate" else "rollback") for _ in range(2)]
        if fault in ("paused", "restarted", "rivals"):
            for each in runs:
                ended = each.wait()
                assert (
                    ended.code == 0
                    or (fault != "rivals" and ended.error["code"] == "lock_lost")
                    or ended.error["code"] == "not_found"
                ), ended.error

        def wake() -> None:
            victim.signal(signal.SIGCONT)
            victim.wait()

        self.mend(chooser, verb, wake)
        return is_hit

    def start(self, chooser: random.Random, verb: str):
        other = chooser.choice([name for name in ("kapp", "helm", "kubectl") if name != self.app.engine.name])
        arguments = {"deploy": lambda: [self.source(chooser)[0]], "migrate": lambda: ["--to", other]}.get(verb, list)()
        return self.app.start(verb, *arguments, env=LEASE)

    def source(self, chooser: random.Random, *, hooks: bool = True):
        stamp = f"v{chooser.randrange(10**6)}"
        maps = [configmap(f"map-{n}", {f"key-{stamp}": stamp}) for n in chooser.sample(range(20), 10)]
        objects = [*maps, service("web"), deployment("web", f"ok:{stamp}")]
        if chooser.random() < 0.5:
            return objects, objects, stamp
        extra = (
            [hook(job("hook"), "pre-upgrade,pre-rollback")]
            if hooks and self.app.engine.name == "helm" and chooser.random() < 0.4
            else []
        )
        return chart(self.app.kw.cwd / stamp, [*objects, *extra]), objects, stamp

    def mend(self, chooser: random.Random, verb: str, wake=lambda: None) -> None:
        app, sandbox = self.app, self.sandbox
        source, objects, stamp = self.source(chooser, hooks=verb != "migrate")
        argv = app.argv("deploy", source)
        if verb == "migrate":  # either engine may have the app now
            del argv[argv.index("--engine") : argv.index("--engine") + 2]
        result = app.kw(*argv, env=app.engine.env, expect=0).app
        wake()
        self.busy_for = min(4, sum(result["phases"].get(name, 0) for name in ("render", "plan", "apply", "wait")))

        wanted = {obj["metadata"]["name"] for obj in objects if obj["kind"] == "ConfigMap"}
        assert names(sandbox, "default") == wanted, f"{names(sandbox, 'default') ^ wanted} differ"
        assert all(data_of(sandbox, "default", name) == {f"key-{stamp}": stamp} for name in wanted), "a field is stale"
        assert image_of(sandbox, "default") == f"ok:{stamp}", "the image is stale"
        deployed = sandbox.api.list("v1", "Secret", "default", labels="owner=helm,status=deployed")
        assert len(deployed) == (result["engine"] == "helm"), f"Helm has {len(deployed)} deployed revisions"
        wait_until(lambda: not app.kw.strays() and not app.kw.leftovers(), "the end of every process and file", 10)
        if result["engine"] != app.engine.name:
            app.run("migrate", "--to", app.engine.name)
