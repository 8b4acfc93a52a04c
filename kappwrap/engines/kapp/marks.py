"""kapp's labels and annotations."""

from collections.abc import Iterator
from typing import Any

from kappwrap.manifest.objects import Object, annotations_of, dig, pod_template_path, put, ref_of, with_metadata
from kappwrap.planning.model import Objects

PREFIX = "kapp.k14s.io/"
APP = f"{PREFIX}app"
ORIGINAL = f"{PREFIX}original"
NO_WAIT = f"{PREFIX}disable-wait"

_IDENTITY = f"{PREFIX}identity"
_NO_ORIGINAL = f"{PREFIX}disable-original"  # that copy would hold secret values, and costs a second write
_NO_POD_LABELS = f"{PREFIX}disable-default-ownership-label-rules"  # those would restart adopted pods
MARKS = {
    APP,
    ORIGINAL,
    NO_WAIT,
    _IDENTITY,
    _NO_ORIGINAL,
    _NO_POD_LABELS,
    f"{ORIGINAL}-diff-md5",
    f"{PREFIX}association",
}


def marked(obj: Object) -> Object:
    return with_metadata(
        obj, annotations={_NO_ORIGINAL: "", **({_NO_POD_LABELS: ""} if pod_template_path(obj) else {})}
    )


def claim_by(label: str) -> str:
    return f"the kapp app labelled {APP}={label}"


def is_made_by_kapp(live: Object) -> bool:
    """Controllers copy labels, and some copy annotations, to children such as Endpoints and ReplicaSets."""
    ref = ref_of(live)
    return annotations_of(live).get(_IDENTITY, "").startswith(f"v1;{ref.namespace}/{ref.group}/{ref.kind}/{ref.name};")


def with_legacy_labels(declared: Objects, live: Objects) -> Objects:
    """By default kapp puts its label in selectors, which are immutable. Such an app keeps it, on every engine."""
    in_use = {label for obj in live.values() if (label := dig(obj, "spec", "selector", APP))}

    def continued(obj: Object, old: Object | None) -> Object:
        if old is None:  # a Service that asks for the label must still find a new workload's pods
            path = pod_template_path(obj)
            return _labelled(obj, (*path, "metadata", "labels"), {APP: min(in_use)}) if path and in_use else obj
        for path in _label_paths(obj):
            obj = _labelled(obj, path, dig(old, *path))
        if claims := dig(obj, "spec", "volumeClaimTemplates"):
            labels = {
                dig(each, "metadata", "name"): dig(each, "metadata", "labels")
                for each in dig(old, "spec", "volumeClaimTemplates") or ()
            }
            kept = [
                _labelled(each, ("metadata", "labels"), labels.get(dig(each, "metadata", "name"))) for each in claims
            ]
            obj = put(obj, ("spec", "volumeClaimTemplates"), kept)
        return obj

    return {ref: continued(obj, live.get(ref)) for ref, obj in declared.items()}


def _label_paths(obj: Object) -> Iterator[tuple[str, ...]]:
    if dig(obj, "spec", "selector"):
        yield ("spec", "selector") if obj["apiVersion"] == "v1" else ("spec", "selector", "matchLabels")
    if path := pod_template_path(obj):
        yield (*path, "metadata", "labels")
    if obj["kind"] == "CronJob":
        yield ("spec", "jobTemplate", "metadata", "labels")


def _labelled(obj: Object, path: tuple[str, ...], source: Any) -> Object:
    kapps = {key: value for key, value in source.items() if key.startswith(PREFIX)} if isinstance(source, dict) else {}
    return put(obj, path, {**(dig(obj, *path) or {}), **kapps}) if kapps else obj
