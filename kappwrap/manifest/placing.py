"""Which namespace each object goes to."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import NAMESPACE, Document, Object, Ref, defined_kinds, ref_of

IsNamespaced = Callable[[Ref], bool | None]  # None where the kind is unknown

# For rendering without a cluster. With one, its discovery decides.
_CLUSTER_SCOPED = """
    APIService CertificateSigningRequest ClusterRole ClusterRoleBinding CSIDriver CSINode CustomResourceDefinition
    DeviceClass FlowSchema GatewayClass IngressClass IPAddress MutatingAdmissionPolicy MutatingAdmissionPolicyBinding
    MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass
    ServiceCIDR StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration
    VolumeAttachment VolumeAttributesClass VolumeSnapshotClass
"""


def guess_namespaced(ref: Ref) -> bool:
    return ref.kind not in _CLUSTER_SCOPED.split() and not ref.kind.startswith("Cluster")


class Placement(Struct, frozen=True):
    default: str
    into: str | None = None
    mapping: Mapping[str, str] = {}

    def target(self, namespace: str) -> str:
        named = namespace or self.default
        return self.into or self.mapping.get(named, named)


def placed(documents: Sequence[Document], placement: Placement, is_namespaced: IsNamespaced) -> list[Document]:
    scopes = defined_kinds(document.object for document in documents)

    def place(obj: Object) -> Object:
        ref = ref_of(obj)
        if ref.group_kind not in scopes:
            known = is_namespaced(ref)
            scopes[ref.group_kind] = guess_namespaced(ref) if known is None else known
        metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
        if scopes[ref.group_kind]:
            metadata = {"name": ref.name, "namespace": placement.target(ref.namespace)} | metadata
        elif ref.group_kind == NAMESPACE:
            metadata["name"] = placement.mapping.get(ref.name, ref.name)
        return {**obj, "metadata": metadata}

    return [Document(place(document.object), document.place) for document in documents]


def check_unique(documents: Iterable[Document]) -> None:
    seen: dict[Ref, str] = {}
    for document in documents:
        ref = ref_of(document.object)
        if ref in seen:
            raise BadInput(f"{ref} is given twice: at {seen[ref]} and at {document.place}", hint="remove one of them")
        seen[ref] = document.place
