"""One pod's life: from its spec and the clock to the status that a kubelet would write."""

import hashlib
import math
from dataclasses import dataclass, field, replace

from devkit.api import Api, Object
from devkit.node import images, references, timestamp
from devkit.node.images import Notice, Run


@dataclass
class Pod:
    obj: Object
    ip: str
    arrived: float
    runs: dict[str, Run] = field(default_factory=dict)
    env: dict[str, dict[str, str]] = field(default_factory=dict)
    written: Object = field(default_factory=dict)
    announced: dict[tuple[str, str, str], int] = field(default_factory=dict)
    _mounted: bool = False
    _mount_failure: tuple[Notice, ...] = ()
    _pulling_since: dict[tuple[str, str], float] = field(default_factory=dict)
    _running_since: dict[tuple[str, str], float] = field(default_factory=dict)

    @property
    def meta(self) -> Object:
        return self.obj["metadata"]

    @property
    def containers(self) -> list[Object]:
        return self._inits + self.obj["spec"]["containers"]

    @property
    def _inits(self) -> list[Object]:
        return self.obj["spec"].get("initContainers", [])

    def advance(self, api: Api, now: float) -> float:
        """Brings every container up to now, and returns when to look again."""
        if "deletionTimestamp" in self.meta:
            self.runs = {each["name"]: self._stopped(each, now) for each in self.containers}
            return math.inf
        held = not self._mount(api, now)
        runs = {}
        for container in self.containers:
            if held:
                run = images.waiting("PodInitializing" if self._inits else "ContainerCreating")
            else:
                run = self._run(api, container, now)
                held = container in self._inits and not _lets_pod_start(container, run)
            runs[container["name"]] = run
        self.runs = runs
        return min(run.changes_at for run in runs.values()) if self._mounted else self._retry_at(now)

    def notices(self) -> list[tuple[str, Notice]]:
        """Each with the path of the container that it is about."""
        found = [("", notice) for notice in self._mount_failure]
        for each in self.containers:
            path = f"spec.{'initContainers' if each in self._inits else 'containers'}{{{each['name']}}}"
            found += [(path, notice) for notice in self.runs[each["name"]].notices]
        return found

    def status(self, now: float) -> Object:
        mains = self.obj["spec"]["containers"]
        phase = self._phase()
        incomplete = [each["name"] for each in self._inits if not _lets_pod_start(each, self.runs[each["name"]])]
        unready = [each["name"] for each in mains if not self.runs[each["name"]].ready]
        ended = {"Succeeded": {"reason": "PodCompleted"}, "Failed": {"reason": "PodFailed"}}.get(phase)
        not_ready = ended or _lacking("ContainersNotReady", "unready", unready)
        not_initialized = _lacking("ContainersNotInitialized", "incomplete", incomplete)
        status = {
            "observedGeneration": self.meta.get("generation", 1),
            "phase": phase,
            "conditions": [
                self._condition("PodReadyToStartContainers", None if self._mounted and not ended else {}, now),
                self._condition("Initialized", not_initialized, now),
                self._condition("Ready", not_ready, now),
                self._condition("ContainersReady", not_ready, now),
            ],
            "hostIP": "127.0.0.1",
            "hostIPs": [{"ip": "127.0.0.1"}],
            "startTime": timestamp(self.arrived),
            "containerStatuses": [self._container_status(each) for each in mains],
            "initContainerStatuses": [self._container_status(each) for each in self._inits],
        }
        return status | ({"podIP": self.ip, "podIPs": [{"ip": self.ip}]} if self._mounted else {})

    def _mount(self, api: Api, now: float) -> bool:
        if not self._mounted:
            try:
                references.check_volumes(api, self.meta["namespace"], self.obj["spec"].get("volumes", []))
                self._mounted, self._mount_failure = True, ()
            except references.Missing as cause:
                tries = images.back_off(self.arrived, now)[0]
                self._mount_failure = (Notice("Warning", "FailedMount", str(cause), tries),)
        return self._mounted

    def _run(self, api: Api, container: Object, now: float) -> Run:
        name, image = key = container["name"], container["image"]  # a new image starts the container afresh
        if key not in self._running_since:
            since = self._pulling_since.setdefault(key, now)
            if failure := images.pull_failure(image, since, now):
                return failure
            try:
                self.env[name] = references.environment(api, self.meta["namespace"], container)
            except references.Missing as cause:
                notice = Notice("Warning", "Failed", f"Error: {cause}", images.back_off(since, now)[0])
                return images.waiting("CreateContainerConfigError", str(cause), notice, changes_at=self._retry_at(now))
            self._running_since[key] = now
        policy = self.obj["spec"]["restartPolicy"]
        if container in self._inits:
            policy = container.get("restartPolicy", "Never" if policy == "Never" else "OnFailure")
        label = f"{self.meta['name']}_{self.meta['namespace']}({self.meta['uid']})"
        # A Job fails once restarts reach its backoffLimit, which at a kubelet's pace takes minutes.
        in_job = any(owner["kind"] == "Job" for owner in self.meta.get("ownerReferences", []))
        return images.run(container, label, policy, self._running_since[key], now, hurried=in_job)

    def _stopped(self, container: Object, now: float) -> Run:
        name = container["name"]
        run = self.runs.get(name) or images.waiting("ContainerCreating")
        if "running" in run.state:
            code, reason = (0, "Completed") if self.obj["spec"]["restartPolicy"] == "Always" else (143, "Error")
            state = images.ended(code, reason, self._running_since.get((name, container["image"]), now), now)
            return Run(state, run.last_state, False, run.restarts, (_killing(name),))
        return replace(run, state=run.last_state) if "waiting" in run.state and run.last_state else run

    def _phase(self) -> str:
        mains = [self.runs[each["name"]] for each in self.obj["spec"]["containers"]]
        if all(run.exit_code is not None for run in mains):
            return "Failed" if any(run.exit_code for run in mains) else "Succeeded"
        if "deletionTimestamp" in self.meta or any(self.runs[each["name"]].exit_code for each in self._inits):
            return "Failed"
        return "Running" if all(run.has_run for run in mains) else "Pending"

    def _condition(self, kind: str, why_not: Object | None, now: float) -> Object:
        value = str(why_not is None)
        before = next((each for each in self.written.get("conditions", []) if each["type"] == kind), {})
        changed = before["lastTransitionTime"] if before.get("status") == value else timestamp(now)
        cleared = {"reason": None, "message": None}  # the status is sent as a patch, in which null removes
        return {"type": kind, "status": value, "lastTransitionTime": changed, **cleared, **(why_not or {})}

    def _container_status(self, container: Object) -> Object:
        name, image = container["name"], container["image"]
        run = self.runs[name]
        status = {
            "name": name,
            "image": image,
            "imageID": f"{image}@sha256:{_digest(image)}" if run.has_run else "",
            "state": run.state,
            "lastState": run.last_state,
            "ready": run.ready or (container in self._inits and run.exit_code == 0),
            "started": "running" in run.state,
            "restartCount": run.restarts,
        }
        container_id = f"containerd://{_digest(self.meta['uid'], name, run.restarts)}"
        return status | ({"containerID": container_id} if run.has_run else {})

    def _retry_at(self, now: float) -> float:
        return now + (0.5 if now - self.arrived < 60 else 5)


def _lets_pod_start(init_container: Object, run: Run) -> bool:
    is_sidecar = init_container.get("restartPolicy") == "Always"
    return run.exit_code == 0 or (is_sidecar and "running" in run.state)


def _lacking(reason: str, adjective: str, names: list[str]) -> Object | None:
    return {"reason": reason, "message": f"containers with {adjective} status: [{' '.join(names)}]"} if names else None


def _killing(name: str) -> Notice:
    return Notice("Normal", "Killing", f"Stopping container {name}")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
