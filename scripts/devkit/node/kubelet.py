"""Keeps the API server up to date with every pod on the node."""

import hashlib
import heapq
import ipaddress
import itertools
import math
import queue
import threading
import time
import traceback
from contextlib import suppress

from devkit.api import UNAVAILABLE, Api, ApiError, Object
from devkit.node import NAME, timestamp
from devkit.node.images import Notice
from devkit.node.pod import Pod

FIRST_ADDRESS = ipaddress.ip_address("198.18.0.1")  # a range reserved for benchmarks, which nothing routes
WORKERS = 4


def node_object(log_port: int) -> Object:
    capacity = {"cpu": "10000", "memory": "100Ti", "ephemeral-storage": "100Ti", "pods": "20000"}
    labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": timestamp(time.time())}
    status = {
        "capacity": capacity,
        "allocatable": capacity,
        "conditions": [ready],
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": log_port}},
    }
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": NAME, "labels": labels}, "status": status}


class Agenda:
    """Pods to look at, each at a time."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, str]] = []
        self._due: dict[str, float] = {}
        self._changed = threading.Condition()

    def add(self, uid: str, when: float) -> None:
        with self._changed:
            if when < self._due.get(uid, math.inf):
                self._due[uid] = when
                heapq.heappush(self._heap, (when, uid))
                self._changed.notify()

    def take(self) -> str:
        with self._changed:
            while True:
                if not self._heap or self._heap[0][0] > time.time():
                    self._changed.wait(self._heap[0][0] - time.time() if self._heap else None)
                    continue
                when, uid = heapq.heappop(self._heap)
                if self._due.get(uid) == when:
                    del self._due[uid]
                    return uid


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._pods: dict[str, Pod] = {}
        self._count = itertools.count()
        self._agendas = [Agenda() for _ in range(WORKERS)]  # a pod always goes to the same one, so it needs no lock
        self._events: queue.PriorityQueue[tuple[bool, int, Object]] = queue.PriorityQueue()

    def start(self) -> None:
        for agenda in self._agendas:
            threading.Thread(target=self._work, args=(agenda,), daemon=True).start()
        threading.Thread(target=self._post_events, daemon=True).start()

    def find(self, namespace: str, name: str) -> Pod | None:
        pods = reversed(list(self._pods.values()))
        return next((pod for pod in pods if (pod.meta["namespace"], pod.meta["name"]) == (namespace, name)), None)

    def observe(self, obj: Object) -> None:
        uid, now = obj["metadata"]["uid"], time.time()
        if uid not in self._pods:
            self._pods[uid] = Pod(obj, str(FIRST_ADDRESS + next(self._count) % 130_000), now)
        self._pods[uid].obj = obj
        self._agendas[hash(uid) % WORKERS].add(uid, now)

    def forget(self, uid: str) -> None:
        self._pods.pop(uid, None)

    def _work(self, agenda: Agenda) -> None:
        while True:
            uid = agenda.take()
            try:
                if pod := self._pods.get(uid):
                    agenda.add(uid, self._sync(pod))
            except Exception as error:
                if not isinstance(error, UNAVAILABLE):
                    traceback.print_exc()
                agenda.add(uid, time.time() + 1)

    def _sync(self, pod: Pod) -> float:
        now, meta = time.time(), pod.meta
        again = pod.advance(self._api, now)
        where = "v1", "Pod", meta["name"], meta["namespace"]
        if (status := pod.status(now)) != pod.written:
            patch = {"metadata": {"uid": meta["uid"]}, "status": status}  # a StatefulSet reuses names
            self._api.patch(*where, patch, type="strategic", subresource="status")
            pod.written = status
        for path, notice in pod.notices():
            key = path, notice.reason, notice.message
            if pod.announced.get(key) != notice.times:
                pod.announced[key] = notice.times
                # Warnings go first, or a thousand healthy pods would delay the one that matters.
                self._events.put((notice.type == "Normal", next(self._count), _event(pod, path, notice, now)))
        if meta.get("deletionGracePeriodSeconds"):
            self._api.delete(*where, gracePeriodSeconds=0, preconditions={"uid": meta["uid"]})
        return again

    def _post_events(self) -> None:
        while True:
            item = self._events.get()
            try:
                with suppress(ApiError):  # a namespace that is being deleted takes no new events
                    event = item[-1]
                    self._api.create(event) if event["count"] == 1 else self._api.apply(event)
            except UNAVAILABLE:
                self._events.put(item)
                time.sleep(1)


def _event(pod: Pod, path: str, notice: Notice, now: float) -> Object:
    about = {key: pod.meta[key] for key in ("namespace", "name", "uid")}
    digest = hashlib.sha256(repr((about, path, notice.reason, notice.message)).encode()).hexdigest()
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{about['name'][:230]}.{digest[:16]}", "namespace": about["namespace"]},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "fieldPath": path, **about},
        "type": notice.type,
        "reason": notice.reason,
        "message": notice.message,
        "count": notice.times,
        "firstTimestamp": timestamp(now if notice.times == 1 else pod.arrived),
        "lastTimestamp": timestamp(now),
        "source": {"component": "kubelet", "host": NAME},
        "reportingComponent": "kubelet",
        "reportingInstance": NAME,
    }
