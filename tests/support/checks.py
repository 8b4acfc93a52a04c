"""Questions that many tests ask of the cluster and of a result."""

import json
import stat

import yaml


def names(cluster, ns, kind="ConfigMap", api_version="v1"):
    """The objects of a kind, without Kubernetes' own and without any record."""
    found = (obj["metadata"]["name"] for obj in cluster.api.list(api_version, kind, ns))
    return {name for name in found if "." not in name}


def pod_uids(cluster, ns):
    pods = cluster.api.list("v1", "Pod", ns)
    return {pod["metadata"]["uid"] for pod in pods if not pod["metadata"].get("deletionTimestamp")}


def image_of(cluster, ns, name="web"):
    live = cluster.api.get("apps/v1", "Deployment", name, ns)
    return live["spec"]["template"]["spec"]["containers"][0]["image"].rpartition("/")[2]


def data_of(cluster, ns, name="settings", kind="ConfigMap"):
    return cluster.api.get("v1", kind, name, ns).get("data")


def actions(outcome):
    return {(change["action"], change["name"]) for change in outcome.app["changes"] if not change["hook"]}


def statuses(app):
    return [revision["status"] for revision in app.run("history").app["history"]]


def writes(cluster, mark, ns):
    """What kappwrap or an engine really wrote in a namespace, the lock aside."""
    entries = cluster.audit.since(mark, namespace=ns)
    ours = (entry for entry in entries if entry.is_write and entry.user != "admin" and entry.code < 300)
    return [entry for entry in ours if entry.resource != "leases" and entry.subresource != "token"]


def hook(obj, events, **annotations):
    more = {f"helm.sh/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": {"helm.sh/hook": events, **more}}}


def script(path, body):
    path.write_text(body if body.startswith("#!") else f"#!/bin/sh\n{body}\n")
    path.chmod(path.stat().st_mode | stat.S_IXUSR)
    return path


def config(folder, **keys):
    """Writes a kappwrap.yaml."""
    path = folder / "kappwrap.yaml"
    path.write_text(yaml.safe_dump({"version": 1, **json.loads(json.dumps(keys, default=str))}, sort_keys=False))
    return path


def grant(cluster, objects):
    for obj in objects:
        cluster.api.apply(obj)
