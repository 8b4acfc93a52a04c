#!/usr/bin/env python3
"""A small controller: it keeps each FOLDER/NAME.yaml deployed as the app NAME, through one `kappwrap worker`.

Usage: controller.py FOLDER NAMESPACE [--once]
"""

import itertools
import json
import subprocess
import sys
import threading
import time
from pathlib import Path


def report(events):
    for event in map(json.loads, events):
        if event["kind"] == "result":
            result = event["result"]
            print(event["app"], result["command"], (result["error"] or {}).get("message", "ok"), flush=True)


def main(folder, namespace, *flags):
    argv = ["kappwrap", "worker", "-n", namespace]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:
        reader = threading.Thread(target=report, args=(worker.stdout,))
        reader.start()
        ids, sent = itertools.count(1), {}
        while True:
            wanted = {path.stem: path.read_text() for path in Path(folder).glob("*.yaml")}
            for name in {*wanted, *sent}:
                if wanted.get(name) != sent.get(name):
                    app = {"name": name, "manifests": wanted.get(name)}
                    request = {"id": next(ids), "op": "deploy" if name in wanted else "delete", "app": app}
                    print(json.dumps(request | {"supersede": True}), file=worker.stdin, flush=True)
            sent = wanted
            if "--once" in flags:
                break
            time.sleep(1)
        worker.stdin.close()  # the worker finishes what it has, then exits
        reader.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
