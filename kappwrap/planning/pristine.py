"""A live object as someone would have written it: no status, nothing that a controller wrote, and no defaults."""

from collections.abc import Mapping
from typing import Any

from kappwrap.manifest.normal import declarable
from kappwrap.manifest.objects import Object, dig, labels_of, pod_template_path, put, without_metadata
from kappwrap.planning.fields import entries, owned

_CONTROLLERS = ("kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet", "k3s")
_RECORD_LABELS = (
    "kappwrap.dev/history-of",
    "kappwrap.dev/inventory-of",
    "kapp.k14s.io/is-app",
    "kapp.k14s.io/is-app-change",
)
_CONTROLLER_KEYS = (
    "deployment.kubernetes.io/",
    "deprecated.daemonset.",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.",
)

# A table's value is the default itself, or, as a list with one table, the defaults of each item.
_ROLLING = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}}
_PROBE = {
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
    "httpGet": {"scheme": "HTTP"},
    "grpc": {"service": ""},
}
_CONTAINER = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "resources": {},
    "ports": [{"protocol": "TCP"}],
    "env": [{"valueFrom": {"fieldRef": {"apiVersion": "v1"}}}],
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
}
_POD = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
    "enableServiceLinks": True,
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "volumes": [{name: {"defaultMode": 420} for name in ("configMap", "secret", "projected", "downwardAPI")}],
}
_TEMPLATE = {"metadata": {"creationTimestamp": None}, "spec": _POD}
_JOB = {
    "backoffLimit": 6,
    "completionMode": "NonIndexed",
    "manualSelector": False,
    "podReplacementPolicy": "TerminatingOrFailed",
    "suspend": False,
    "template": _TEMPLATE,
}
_CLAIM = {"volumeMode": "Filesystem"}
_SPECS: dict[str, dict[str, Any]] = {
    "Pod": _POD,
    "Deployment": {
        "progressDeadlineSeconds": 600,
        "revisionHistoryLimit": 10,
        "strategy": _ROLLING,
        "template": _TEMPLATE,
    },
    "DaemonSet": {
        "revisionHistoryLimit": 10,
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "template": _TEMPLATE,
    },
    "StatefulSet": {
        "podManagementPolicy": "OrderedReady",
        "revisionHistoryLimit": 10,
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
        "template": _TEMPLATE,
        "volumeClaimTemplates": [
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": _CLAIM, "status": {"phase": "Pending"}}
        ],
    },
    "Job": _JOB,
    "CronJob": {
        "concurrencyPolicy": "Allow",
        "failedJobsHistoryLimit": 1,
        "successfulJobsHistoryLimit": 3,
        "suspend": False,
        "jobTemplate": {"metadata": {"creationTimestamp": None}, "spec": {"template": _TEMPLATE}},
    },
    "Service": {
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "internalTrafficPolicy": "Cluster",
        "externalTrafficPolicy": "Cluster",
        "allocateLoadBalancerNodePorts": True,
        "ipFamilyPolicy": "SingleStack",
        "ports": [{"protocol": "TCP"}],
    },
    "PersistentVolumeClaim": _CLAIM,
}
_MAY_VANISH = (
    "strategy",
    "updateStrategy",
    "rollingUpdate",
    "persistentVolumeClaimRetentionPolicy",
    "metadata",
    "status",
    "resources",
    "securityContext",
)


def is_declared(live: Object) -> bool:
    """False for what a controller made, and for the records of kappwrap and its engines."""
    metadata, labels = live["metadata"], labels_of(live)
    is_record = labels.get("owner") == "helm" or any(key in labels for key in _RECORD_LABELS)
    is_child = any(owner.get("controller") for owner in metadata.get("ownerReferences", ()))
    is_automatic = not _authors(live) and (bool(entries(live)) or metadata["name"] == "default")
    return not (is_record or is_child or is_automatic or live.get("type") == "kubernetes.io/service-account-token")


def pristine(live: Object) -> Object:
    obj = live
    if authors := _authors(live):
        # A scale is an author's word too, and whoever shares a field with a controller still wrote it.
        theirs = [{**entry, "subresource": None} for entry in entries(live) if entry["manager"] in authors]
        obj = owned(put(live, ("metadata", "managedFields"), theirs), authors)
    obj = declarable(without_metadata(obj, lambda key, _: key.startswith(_CONTROLLER_KEYS)))
    obj["metadata"] = {
        key: obj["metadata"][key]
        for key in ("name", "namespace", "labels", "annotations", "finalizers")
        if key in obj["metadata"]
    }
    if "." in obj["apiVersion"] or obj["kind"] not in _SPECS or "spec" not in obj:
        return obj
    if obj["kind"] == "Job" and labels_of(obj) == dig(obj, "spec", "template", "metadata", "labels"):
        obj["metadata"].pop("labels")  # the server's copy, for a Job that was given none
    once = {"completions": 1, "parallelism": 1}  # defaults only together
    is_run_once = obj["kind"] == "Job" and once.items() <= obj["spec"].items()
    obj["spec"] = _less(obj["spec"], _SPECS[obj["kind"]] | (once if is_run_once else {}))
    path = (*(pod_template_path(obj) or ()), "spec")
    return put(obj, path, _pod_spec(dig(obj, *path))) if dig(obj, *path, "containers") else _service(obj)


def _authors(live: Object) -> set[str]:
    return {entry["manager"] for entry in entries(live)} - {*_CONTROLLERS}


def _less(value: Any, defaults: Any) -> Any:
    if isinstance(value, list) and isinstance(defaults, list):
        return [_less(item, defaults[0]) for item in value]
    if not (isinstance(value, dict) and isinstance(defaults, Mapping)):
        return value
    kept = {key: _less(item, defaults[key]) if key in defaults else item for key, item in value.items()}
    return {
        key: item
        for key, item in kept.items()
        if key not in defaults
        or not (item == {} and key in _MAY_VANISH if isinstance(defaults[key], dict) else item == defaults[key])
    }


def _pod_spec(spec: Object) -> Object:
    def container(each: Object) -> Object:
        name = each.get("image", "").rpartition("/")[2]
        is_latest = name.partition("@")[0].endswith(":latest") or not {":", "@"} & {*name}
        return _less(each, {"imagePullPolicy": "Always" if is_latest else "IfNotPresent"})  # type: ignore[no-any-return]

    lists = {key: [*map(container, spec[key])] for key in ("containers", "initContainers") if key in spec}
    return _less(spec | lists, {"serviceAccount": spec.get("serviceAccountName")})  # type: ignore[no-any-return]


def _service(obj: Object) -> Object:
    if obj["kind"] != "Service":
        return obj
    spec = {
        key: value
        for key, value in obj["spec"].items()
        if key != "clusterIPs" and (key != "clusterIP" or value == "None")
    }
    ports = {"ports": [_less(port, {"targetPort": port["port"]}) for port in spec["ports"]]} if "ports" in spec else {}
    return {**obj, "spec": spec | ports}
