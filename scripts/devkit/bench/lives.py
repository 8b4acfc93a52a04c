"""A life is four steps: install, deploy unchanged, change one service, delete."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import yaml

from devkit.bench.measure import KAPPWRAP, Bench, Cost, table
from devkit.toolchain import tool
from tests.support import ENGINES, chart, configmap, deployment, secret, service


@dataclass(frozen=True)
class Life:
    steps: list[float]
    megabytes: float
    requests: int
    is_cut: bool

    @property
    def seconds(self) -> float:
        return sum(self.steps)


def services(count: int, version: int = 1, prefix: str = "s") -> list[dict]:
    """Five objects each. The version is the first service's image."""
    objects = []
    for index in range(count):
        name = f"{prefix}{index}"
        uses = {"envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]}
        objects += [
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
            configmap(name),
            secret(name, {"password": f"password-of-{name}"}),
            service(name),
            deployment(name, f"ok:{version if index == 0 else 1}", pod={"serviceAccountName": name}, container=uses),
        ]
    return objects


def compare(bench: Bench, sizes: list[int], engines: list[str], repeats: int, limit: float, *, alone: bool) -> None:
    for size in sizes:
        for version in (1, 2):
            text = yaml.safe_dump_all(services(size // 5, version))
            (bench.folder / f"v{version}.yaml").write_text(text)
            chart(bench.folder / f"v{version}", {"all.yaml": text})
        contenders = {"direct API calls": partial(_direct, bench, size)}
        for engine in engines:
            contenders[f"kappwrap on {engine}"] = partial(_by_commands, bench, engine, _kappwrap, limit)
            if not alone:
                contenders[f"bare {engine}"] = partial(_by_commands, bench, engine, _bare, limit)
        if size <= 100 and not alone:  # beyond, it only adds to the time of bare Helm 4, which it runs
            contenders["helmfile"] = partial(_by_commands, bench, "helm4", partial(_helmfile, bench), limit)
        lives = defaultdict(list)
        # At this size these sleep in their own throttles for minutes, so they are run side by side.
        sleepers = [
            name for name in contenders if size >= 1000 and name in ("bare helm3", "bare helm4", "bare kubectl")
        ]
        for _ in range(repeats):
            for name, contender in contenders.items():
                lives[name] += [] if name in sleepers else [_life(bench, contender)]
            with ThreadPoolExecutor() as threads:
                ended = threads.map(partial(_life, bench, is_alone=False), map(contenders.get, sleepers))
                for name, life in zip(sleepers, ended, strict=True):
                    lives[name].append(life)
        _report(size, lives)


def _life(bench: Bench, contender, *, is_alone: bool = True) -> Life:
    home, audit = bench.namespace(), bench.sandbox.audit
    mark = audit.mark()
    costs, is_cut = contender(home)
    own = {} if is_alone else {"namespace": home}
    requests = len(audit.since(mark, user="caller", **own)) or len(audit.since(mark, user="admin"))
    bench.settle(home)
    return Life([cost.seconds for cost in costs], max(cost.own_megabytes for cost in costs), requests, is_cut)


def _by_commands(bench: Bench, engine: str, commands, limit: float, home: str) -> tuple[list[Cost], bool]:
    costs: list[Cost] = []
    for version in ("v1", "v1", "v2", None):
        step: list[Cost] = []
        for argv in commands(engine, home, version):
            left = limit - sum(cost.seconds for cost in (*costs, *step))
            try:
                step.append(bench.run(*argv, engine=engine, limit=left))
            except TimeoutError:
                return [*costs, Cost(left + sum(cost.seconds for cost in step))], True
        costs.append(Cost(sum(cost.seconds for cost in step), own_megabytes=max(cost.own_megabytes for cost in step)))
    return costs, False


def _kappwrap(engine: str, home: str, version: str | None) -> list[list]:
    name = ENGINES[engine].name
    source = ["--chart", version] if name == "helm" else ["-f", f"{version}.yaml"]
    return [[KAPPWRAP, *(["deploy", "--engine", name, *source] if version else ["delete"]), "-a", "app", "-n", home]]


def _bare(engine: str, home: str, version: str | None) -> list[list]:
    file = f"{version or 'v2'}.yaml"
    if engine == "kapp":
        commands = [["deploy", "-a", "app", "-y", "-f", file] if version else ["delete", "-a", "app", "-y"]]
    elif engine == "kubectl":
        apply = ["apply", "--server-side", "--prune", "--applyset=app", "-f", file]
        commands = [apply, ["rollout", "status", "deployment"]] if version else [["delete", "-f", file]]
    else:
        commands = [["upgrade", "--install", "app", version, "--wait"] if version else ["uninstall", "app", "--wait"]]
    return [[tool(engine), *arguments, "-n", home] for arguments in commands]


def helmfile_argv(bench: Bench, releases: list[dict]) -> list:
    (bench.folder / "helmfile.yaml").write_text(yaml.safe_dump({"helmDefaults": {"wait": True}, "releases": releases}))
    return [tool("helmfile"), "--helm-binary", tool("helm4")]


def _helmfile(bench: Bench, _: str, home: str, version: str | None) -> list[list]:
    argv = helmfile_argv(bench, [{"name": "app", "namespace": home, "chart": f"./{version or 'v2'}"}])
    return [[*argv, "sync" if version else "destroy"]]


def _direct(bench: Bench, size: int, home: str) -> tuple[list[Cost], bool]:
    """The limit: only the writes that are needed, eight at a time, with no plan, record or process."""
    api, objects = bench.sandbox.api, services(size // 5)

    def is_ready(live: dict) -> bool:
        counts = [live["status"].get(key) for key in ("replicas", "updatedReplicas", "availableReplicas")]
        return live["status"].get("observedGeneration") == live["metadata"]["generation"] and counts == [1, 1, 1]

    def timed(write, batch: list[dict], is_done) -> Cost:
        started = time.perf_counter()
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(write, batch))
        while not is_done():
            time.sleep(0.02 + size / 5000)
        return Cost(time.perf_counter() - started)

    def all_ready() -> bool:
        return all(map(is_ready, api.list("apps/v1", "Deployment", home)))

    def delete(obj: dict) -> None:
        api.delete(obj["apiVersion"], obj["kind"], obj["metadata"]["name"], home)

    apply = partial(api.apply, namespace=home)
    steps = [timed(apply, objects, all_ready), Cost(0), timed(apply, services(1, 2)[-1:], all_ready)]
    return [*steps, timed(delete, objects, lambda: not api.list("v1", "Pod", home))], False


def _report(size: int, lives: dict[str, list[Life]]) -> None:
    middle = {name: sorted(each, key=lambda life: life.seconds)[len(each) // 2] for name, each in lives.items()}
    rows = []
    for name, life in middle.items():
        times = [each.seconds for each in lives[name]]
        bare = middle.get(name.replace("kappwrap on", "bare")) if name.startswith("kappwrap") else None
        rows.append(
            [
                name,
                f"{'over ' * life.is_cut}{statistics.median(times):.2f}",
                f"{min(times):.2f} to {max(times):.2f}",
                " / ".join(f"{step:.2f}" for step in life.steps),
                f"{'under ' * bare.is_cut}{life.seconds / bare.seconds:.2f}" if bare else "",
                f"{life.megabytes:.0f}" if life.megabytes else "",
                life.requests,
            ]
        )
    print(f"{size} objects\n")
    table(["", "life, s", "spread", "the four steps", "of bare", "peak MB", "requests"], rows)
