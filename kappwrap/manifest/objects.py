"""An object is a JSON mapping. Nothing changes one in place: the helpers here return copies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

Object = dict[str, Any]


# Those that every cluster has, less the two that extend it. A kind in any other group counts as a custom one.
BUILT_IN_GROUPS = {"", "apps", "autoscaling", "batch", "policy"} | {
    f"{name}.k8s.io"
    for name in (
        "admissionregistration",
        "certificates",
        "coordination",
        "discovery",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    )
}


class Ref(Struct, frozen=True, order=True, gc=False):
    """What identifies an object in any API version. A cluster-scoped object has the namespace ""."""

    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.group, self.kind


class Document(Struct, frozen=True):
    """An object and where it was written, such as `k8s/web.yaml:12`, for error messages."""

    object: Object
    place: str


CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")


def ref_of(obj: Object) -> Ref:
    metadata = obj["metadata"]
    group = obj["apiVersion"].rpartition("/")[0]
    return Ref(group, obj["kind"], metadata.get("namespace") or "", metadata.get("name") or "")


def dig(value: Any, *path: str | int) -> Any:
    """The value at `path`, or None where any step is missing or of another type."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def labels_of(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def with_metadata(
    obj: Object, *, labels: Mapping[str, str] | None = None, annotations: Mapping[str, str] | None = None
) -> Object:
    metadata = dict(obj["metadata"])
    if labels:
        metadata["labels"] = {**labels_of(obj), **labels}
    if annotations:
        metadata["annotations"] = {**annotations_of(obj), **annotations}
    return {**obj, "metadata": metadata}


def is_secret(obj: Object) -> bool:
    return (obj["apiVersion"], obj["kind"]) == ("v1", "Secret")


def uid_of(obj: Object | None) -> str:
    return str(dig(obj, "metadata", "uid") or "")


def by_ref(objects: Iterable[Object]) -> dict[Ref, Object]:
    return {ref_of(obj): obj for obj in objects}


def defined_kinds(objects: Iterable[Object]) -> dict[tuple[str, str], bool]:
    """The group and kind that each CRD among `objects` defines, and whether it is namespaced."""
    return {
        (str(dig(obj, "spec", "group")), str(dig(obj, "spec", "names", "kind"))): dig(obj, "spec", "scope") != "Cluster"
        for obj in objects
        if obj["kind"] == CRD[1]
    }


def pod_template_path(obj: Object) -> tuple[str, ...] | None:
    """Where a workload keeps its pod template."""
    paths = (("spec", "template"), ("spec", "jobTemplate", "spec", "template"))
    return next((path for path in paths if dig(obj, *path, "spec", "containers")), None)


def put(value: Any, path: Sequence[str], new: Any) -> Any:
    """A copy of `value` with `new` at `path`."""
    if not path:
        return new
    return {**(value or {}), path[0]: put((value or {}).get(path[0]), path[1:], new)}


def without_metadata(obj: Object, is_dropped: Callable[[str, str], bool]) -> Object:
    """A copy without the labels and annotations for which `is_dropped(key, value)` holds."""
    metadata = dict(obj["metadata"])
    for field in ("labels", "annotations"):
        if kept := {
            key: value for key, value in (metadata.pop(field, None) or {}).items() if not is_dropped(key, value)
        }:
            metadata[field] = kept
    return {**obj, "metadata": metadata}
