"""The measurements that are not a life."""

import json
import statistics
import subprocess
import sys
import time

import psutil
import yaml

from devkit.bench.lives import helmfile_argv, services
from devkit.bench.measure import KAPPWRAP, Bench, table
from devkit.toolchain import tool
from tests.support import chart, configmap, deployment, manifest, service, service_account
from tests.support.checks import config, grant

_STACK_ROUNDS = 7  # both sides are bound by the processor, so a shared machine's swings show in a single round


def overheads(bench: Bench) -> None:
    home = bench.namespace()
    grant(bench.sandbox, service_account("deployer", home))
    (bench.folder / "one.yaml").write_text(manifest(services(1)))
    deploy = [KAPPWRAP, "deploy", "-a", "app", "-n", home, "--engine", "kubectl", "-f", "one.yaml", "--redeploy"]
    commands = {
        "python": [sys.executable, "-c", "pass"],
        "help": [KAPPWRAP, "--help"],
        "kubectl": [tool("kubectl"), "get", "serviceaccounts", "-n", home],
        "caller": deploy,
        "scoped": [*deploy, "--service-account", "deployer"],
    }
    rounds = [{name: bench.run(*argv).seconds for name, argv in commands.items()} for _ in range(15)]
    took = {name: statistics.median(each[name] for each in rounds) for name in commands}
    rows = [
        ["`--help`, in runs of `python -c pass`", f"{took['help'] / took['python']:.1f}"],
        ["`--service-account`, in kubectl calls", f"{(took['scoped'] - took['caller']) / took['kubectl']:.1f}"],
    ]
    table(["overhead", "ratio"], rows)


def verdict(bench: Bench) -> None:
    """A load balancer gets its address after a short or a long wait."""
    rows = []
    for pause in (1, 1, 1, 1, 20):
        home, audit = bench.namespace(), bench.sandbox.audit
        config(
            bench.folder, apps={"app": {"namespace": home, "manifests": [service(type="LoadBalancer"), deployment()]}}
        )
        argv, mark = [KAPPWRAP, "deploy", "-o", "jsonl"], audit.mark()
        with subprocess.Popen(argv, env=bench.env(), cwd=bench.folder, stdout=subprocess.PIPE) as run:
            events = map(json.loads, run.stdout)
            next(event for event in events if event.get("phase", {}).get("name") == "wait")
            time.sleep(pause)
            started = time.perf_counter()
            bench.sandbox.api.patch_status(
                "v1", "Service", "web", home, {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
            )
            assert next(event for event in events if event["kind"] == "result")["result"]["exitCode"] == 0
            took = time.perf_counter() - started
        requests = audit.since(mark, user="caller")
        renewals = sum(entry.resource == "leases" and entry.verb == "update" for entry in requests)
        rows.append([pause, f"{took:.2f}", len(requests) - renewals, renewals])
    table(["wait, s", "change to result, s", "requests", "lock renewals"], rows)


def scaling(bench: Bench) -> None:
    rows = []
    for count in (1000, 10_000):
        home = bench.namespace()
        (bench.folder / "maps.yaml").write_text(yaml.safe_dump_all(configmap(f"c{n}") for n in range(count)))
        deploy = ["deploy", "--engine", "kubectl", "-f", "maps.yaml"]
        costs = [bench.run(KAPPWRAP, *step, "-a", "app", "-n", home) for step in (deploy, deploy, ["delete"])]
        rows.append(
            [count, round(sum(cost.own_cpu for cost in costs), 2), round(max(cost.own_megabytes for cost in costs))]
        )
    rows.append(["growth", *(f"{large / small:.1f}" for small, large in zip(rows[0][1:], rows[1][1:], strict=True))])
    table(["ConfigMaps", "own processor time, s", "own peak MB"], rows)


def stack(bench: Bench) -> None:
    """Twenty charts in four layers, each needing two of the layer before."""
    needs = {f"c{n}": [f"c{n - n % 5 - 5 + (n + step) % 5}" for step in (0, 1)] if n >= 5 else [] for n in range(20)}
    for name in needs:
        chart(bench.folder / name, {"all.yaml": yaml.safe_dump_all(services(1, prefix=f"{name}-"))})

    def ours(home: str) -> list:
        config(
            bench.folder,
            defaults={"namespace": home},
            apps={name: {"chart": name, "needs": needs[name]} for name in needs},
        )
        return [KAPPWRAP, "deploy"]

    def theirs(home: str) -> list:
        releases = [
            {"name": name, "namespace": home, "chart": f"./{name}", "needs": [f"{home}/{each}" for each in needs[name]]}
            for name in needs
        ]
        return [*helmfile_argv(bench, releases), "sync"]

    def twice(contender) -> list[float]:
        argv = contender(home := bench.namespace())
        took = [bench.run(*argv).seconds for _ in range(2)]
        bench.settle(home)
        return took

    rounds = [(twice(ours), twice(theirs)) for _ in range(_STACK_ROUNDS)]
    rows = []
    for index, step in enumerate(("install", "unchanged")):
        mine, peer = (statistics.median(each[side][index] for each in rounds) for side in (0, 1))
        ratios = sorted(each[0][index] / each[1][index] for each in rounds)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        rows.append([step, f"{mine:.2f}", f"{peer:.2f}", f"{statistics.median(ratios):.2f}", spread])
    table(["20 charts", "kappwrap, s", "helmfile sync, s", "ratio", "spread"], rows)


def worker(bench: Bench) -> None:
    """One request in ten changes its app; the others are unchanged deploys, plans and inspects."""
    rows, argv = [], [KAPPWRAP, "worker", "-n", bench.namespace()]
    with subprocess.Popen(argv, env=bench.env(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        results, process = (
            (event for event in map(json.loads, run.stdout) if event["kind"] == "result"),
            psutil.Process(run.pid),
        )
        for batch in range(10):
            for n in range(100):
                app = {
                    "name": f"a{n % 10}",
                    "engine": ("kubectl", "kapp", "helm")[n % 10 % 3],
                    "manifests": [configmap(f"a{n % 10}", {"v": str(batch)})],
                }
                print(
                    json.dumps({"id": n, "op": ("deploy", "plan", "inspect")[n // 10 % 3], "app": app}),
                    file=run.stdin,
                    flush=True,
                )
            assert [next(results)["result"]["exitCode"] for _ in range(100)] == [0] * 100
            time.sleep(0.5)
            if batch in (0, 1, 4, 9):
                children = len(process.children(recursive=True))
                rows.append(
                    [
                        100 * (batch + 1),
                        round(process.memory_info().rss / 2**20),
                        process.num_fds(),
                        process.num_threads(),
                        children,
                    ]
                )
        run.stdin.close()
    table(["worker requests", "MB", "descriptors", "threads", "children"], rows)
