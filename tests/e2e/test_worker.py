"""The worker's protocol."""

import json
import signal
import subprocess
import sys
from collections import Counter

import jsonschema

from tests.support import configmap, deployment, secret, service_account, wait_until
from tests.support.checks import data_of, grant, names


def request(number, *objects, name="demo", op="deploy", app=None, **more):
    return {"id": number, "op": op, "app": {"name": name, "manifests": list(objects), **(app or {})}, **more}


def results(outcome):
    found = [event for event in outcome.events if event["kind"] == "result"]
    assert set(Counter(event["id"] for event in found if event["id"] is not None).values()) == {1}
    return {event["id"]: event["result"] for event in found}


def is_waiting(number):
    return lambda event: event["id"] == number and event.get("phase", {}).get("name") == "wait"


def test_order_bad_lines_and_draining(kw, cluster, ns, engine):
    lines = [
        request("slow", deployment("web", "slow-4"), name="other"),
        *(request(n, configmap(data={"n": str(n)}), app={"engine": engine.name}) for n in (1, 2, 3)),
        request(4, op="rollback"),
        request(5, configmap(), op="plan"),
        request(6, op="inspect"),
        {"id": "typo", "op": "deploy", "app": {"name": "x", "file": []}},
        {"id": "verb", "op": "explode"},
        {"id": "stdin", "op": "plan", "app": {"name": "x", "chart": "c", "setFile": ["a=-,b=c"]}},
        request("misfit", configmap(), orphan=True),
        {"id": "nobody", "op": "cancel"},
    ]
    outcome = kw("worker", "-n", ns, input="\n".join(["{not json", "", *map(json.dumps, lines)]), expect=0)

    done = results(outcome)
    assert [key for key in done if isinstance(key, int)] == [1, 2, 3, 4, 5, 6] and list(done).index(1) < list(
        done
    ).index("slow")
    assert {key for key, result in done.items() if result["exitCode"]} == {None, "typo", "verb", "stdin", "misfit"}
    assert "carries the requests" in done["stdin"]["error"]["message"]
    assert "files" in done["typo"]["error"]["hint"] and data_of(cluster, ns) == {"n": "2"}

    schemas = {
        what: jsonschema.Draft202012Validator(json.loads(kw("schema", what).stdout)) for what in ("event", "result")
    }
    assert {event["kind"] for event in outcome.events} >= {"phase", "output", "diff", "resources", "health", "summary"}
    for event in outcome.events:
        schemas["event"].validate(event)
    schemas["result"].validate(done[6])
    assert not schemas["result"].is_valid(done[6] | {"exitCode": "0"})


def test_cancel_supersede_and_sigterm(kw, cluster, ns, engine):
    worker, stuck = kw.start("worker", "-n", ns), deployment("web", "slow")
    for line in (
        request(1, stuck, app={"engine": engine.name}),
        request(2, configmap("never")),
        {"id": 2, "op": "cancel"},
        request(3, configmap("never")),
    ):
        worker.send(line)
    worker.wait_for(is_waiting(1))
    worker.send(request(4, configmap("last"), supersede=True))
    worker.wait_for(kind="result", id=4)
    worker.send(request(5, configmap("last"), stuck))
    worker.send(request(6, configmap("never")))
    worker.wait_for(is_waiting(5))

    worker.signal(signal.SIGTERM)

    ended = {key: result["apps"][0]["status"] for key, result in results(worker.wait(expect=143)).items()}
    assert ended == {1: "superseded", 2: "cancelled", 3: "superseded", 4: "succeeded", 5: "cancelled", 6: "cancelled"}
    assert names(cluster, ns) == {"last"} and kw.strays() == kw.leftovers() == []


def test_the_queue_is_bounded(kw, ns):
    worker = kw.start("worker", "-n", ns)
    worker.send(request(0, deployment("web", "slow")))
    for number in range(1, 1026):
        worker.send(request(number, op="inspect"))
    assert worker.wait_for(kind="result", id=1025)["result"]["error"]["code"] == "busy"
    worker.signal(signal.SIGTERM)
    assert len(results(worker.wait(expect=143))) == 1026


def test_connections_are_reused_but_never_across_identities(kw, cluster, ns):
    grant(cluster, service_account("deployer", ns) + service_account("nobody", ns, []))
    accounts = ["deployer", "nobody", "deployer", "nobody"]
    mark = cluster.audit.mark()
    lines = [request(n, configmap(), app={"serviceAccount": account}) for n, account in enumerate(accounts)]

    done = results(kw("worker", "-n", ns, input="\n".join(map(json.dumps, lines)), expect=0))

    assert [result["exitCode"] for result in done.values()] == [0, 4, 0, 4]
    discoveries = [
        entry for entry in cluster.audit.since(mark, user=f"system:serviceaccount:{ns}:nobody") if entry.uri == "/apis"
    ]
    assert len(discoveries) == 1


def test_a_reader_that_stalls_does_not_make_the_lock_lapse(kw, cluster, ns):
    objects = [deployment("web", "slow-9"), *(configmap(f"c{n}", {"text": "x" * 1500}) for n in range(100))]
    argv, env = (
        [sys.executable, "-m", "kappwrap", "worker", "-n", ns],
        kw.env | {"KAPPWRAP_LEASE_SECONDS": "6", "PATH": "/usr/bin:/bin"},
    )
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as worker:
        worker.stdin.write(json.dumps(request(1, *objects)).encode())
        worker.stdin.close()
        wait_until(lambda: '"good":true' in str(cluster.api.list("v1", "Secret", ns)), "the deploy's end", 90)
        assert json.loads(worker.stdout.readlines()[-1])["result"]["exitCode"] == 0


def test_one_name_on_two_clusters_is_two_apps(kw, cluster, own_cluster, ns):
    cluster.api.create(secret("far", {"value": own_cluster.caller_kubeconfig.read_text()}), ns)
    far = {"kubeconfigSecret": "far", "createNamespace": True}
    lines = [request(1, configmap(), supersede=True), request(2, configmap(), app=far, supersede=True)]

    kw("worker", "-n", ns, input="\n".join(map(json.dumps, lines)), expect=0)

    assert names(cluster, ns) == names(own_cluster, ns) == {"settings"}
