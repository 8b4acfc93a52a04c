"""The node's process. It runs in the sandbox's folder, and stops the sandbox if its owner dies."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from devkit.api import UNAVAILABLE, Api, Object
from devkit.node import NAME, storage
from devkit.node.kubelet import Kubelet, node_object
from devkit.node.logs import log_server
from devkit.sandbox import Sandbox


def follow(
    api: Api, kind: str, seen: Callable[[Object], None], gone: Callable[[str], None] = lambda uid: None, **query: str
) -> None:
    """Reports each object as it changes, and the uid of each that goes. Lists again whenever the watch breaks."""
    known: set[str] = set()
    while True:
        with suppress(*UNAVAILABLE):
            path = api.path("v1", kind)
            listing = api.request("GET", path, **query)
            before, known = known, {item["metadata"]["uid"] for item in listing["items"]}
            for uid in before - known:
                gone(uid)
            for item in listing["items"]:
                seen({"kind": kind, **item})
            for event in api.watch(path, resourceVersion=listing["metadata"]["resourceVersion"], **query):
                if event["type"] == "ERROR":
                    break
                uid = event["object"]["metadata"]["uid"]
                if event["type"] == "DELETED":
                    known.discard(uid)
                    gone(uid)
                else:
                    known.add(uid)
                    seen(event["object"])
        time.sleep(0.5)


def register(api: Api, log_port: int) -> None:
    while True:
        with suppress(*UNAVAILABLE):
            api.find("v1", "Node", NAME) or api.create(node_object(log_port))
            return
        time.sleep(0.3)


def main() -> None:
    sandbox = Sandbox(Path.cwd())
    is_owned = (sandbox.folder / "owner.pid").exists()
    api = Api(sandbox.port, sandbox.ca, sandbox.token("system:sandbox-node", 0), agent="kubelet")
    kubelet = Kubelet(api)
    kubelet.start()
    logs = log_server(kubelet, sandbox.folder)
    jobs = (
        logs.serve_forever,
        partial(register, api, logs.server_port),
        partial(follow, api, "Pod", kubelet.observe, kubelet.forget, fieldSelector=f"spec.nodeName={NAME}"),
        partial(follow, api, "PersistentVolumeClaim", partial(storage.provision, api)),
        partial(follow, api, "PersistentVolume", partial(storage.reclaim, api)),
    )
    for job in jobs:
        threading.Thread(target=job, daemon=True).start()
    while not is_owned or sandbox.process("owner"):
        time.sleep(1)
    sandbox.stop()


main()
