"""An object is a JSON mapping. Nothing changes one in place: the helpers here return copies."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

Object = dict[str, Any]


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
