"""The order in which kinds are installed. They are removed in reverse."""

from collections.abc import Iterable

from kappwrap.manifest.objects import Object, Ref, ref_of

# Nothing in a wave needs another object of the same wave to be accepted, so a wave may be applied in parallel.
_WAVES = (
    "CustomResourceDefinition Namespace PriorityClass RuntimeClass StorageClass IngressClass",
    "ResourceQuota LimitRange NetworkPolicy ServiceAccount ClusterRole Role",
    "Secret ConfigMap PersistentVolume PersistentVolumeClaim ClusterRoleBinding RoleBinding Service",
    "DaemonSet Pod ReplicationController ReplicaSet Deployment StatefulSet Job CronJob",
    "*",
    # These intercept requests, so they come once what serves them exists.
    "APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicyBinding",
)
_RANKS = {kind: (wave, place) for wave, kinds in enumerate(_WAVES) for place, kind in enumerate(kinds.split())}
CUSTOM = _RANKS["*"]


def rank(ref: Ref) -> tuple[int, int]:
    """The object's wave, and its kind's place in the wave."""
    built_in = "." not in ref.group or ref.group.endswith(".k8s.io")
    return _RANKS.get(ref.kind, CUSTOM) if built_in else CUSTOM


def in_install_order(objects: Iterable[Object]) -> list[Object]:
    return sorted(objects, key=lambda obj: rank(ref_of(obj)))
