"""What must be read to judge some objects, and so which rights that takes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kappwrap.cluster.api import EVENTS, PODS, REPLICA_SETS
from kappwrap.cluster.discovery import Catalog, Kind
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.health.mirror import Feed
from kappwrap.manifest.objects import Ref

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "Pod")


def own_feeds(refs: Iterable[Ref], catalog: Catalog, *, metadata_only: bool = False) -> Iterator[Feed]:
    """One for each kind and namespace. A kind that the cluster does not serve yet has none."""
    names: dict[tuple[Kind, str], set[str]] = defaultdict(set)
    for ref in refs:
        if kind := catalog.find(ref.group, ref.kind):
            names[kind, ref.namespace].add(ref.name)
    for (kind, namespace), named in names.items():
        only = f"metadata.name={min(named)}" if len(named) == 1 and not {*"=,\\"} & {*min(named)} else None
        yield Feed(kind, namespace, frozenset(named), only, metadata_only)


def context_feeds(refs: Iterable[Ref]) -> Iterator[Feed]:
    """The pods, ReplicaSets and events that explain the objects."""
    for kind, namespace in {(ref.kind, ref.namespace) for ref in refs if ref.namespace}:
        if kind in (*WORKLOADS, "PersistentVolumeClaim", "Service"):
            yield Feed(EVENTS, namespace, fields="type=Warning")
        if kind in (*WORKLOADS, "PersistentVolumeClaim"):
            yield Feed(PODS, namespace)
        if kind == "Deployment":
            yield Feed(REPLICA_SETS, namespace)
        if kind == "PersistentVolumeClaim":
            yield Feed(EVENTS, namespace, fields="reason=WaitForFirstConsumer")


def diagnosis_rights(refs: Iterable[Ref]) -> Iterator[Right]:
    for feed in context_feeds(refs):
        yield from rights_on(feed.kind, feed.namespace, "list watch")
        if feed.kind == PODS:
            yield Right(feed.namespace, "", "pods/log", "get")
