"""What must be read to judge some objects, and so which rights that takes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kappwrap.cluster.api import EVENTS, PODS, REPLICA_SETS
from kappwrap.cluster.discovery import Catalog, Kind
from kappwrap.cluster.rights import Right, rights_on
from kappwrap.health.mirror import Feed
from kappwrap.manifest.objects import Object, Ref, dig

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "Pod")
_WITH_PODS = (*WORKLOADS, "PersistentVolumeClaim")
# A label that the server would refuse, or a list too long to be worth sending, narrows nothing.
_TERM = re.compile(r"[\w./-]+ in \((?:[\w.-]{1,63},){0,49}[\w.-]{1,63}\)", re.ASCII)


def own_feeds(refs: Iterable[Ref], catalog: Catalog, *, metadata_only: bool = False) -> Iterator[Feed]:
    """One for each kind and namespace. A kind that the cluster does not serve yet has none."""
    names: dict[tuple[Kind, str], set[str]] = defaultdict(set)
    for ref in refs:
        if kind := catalog.find(ref.group, ref.kind):
            names[kind, ref.namespace].add(ref.name)
    for (kind, namespace), named in names.items():
        only = f"metadata.name={min(named)}" if len(named) == 1 and not {*"=,\\"} & {*min(named)} else None
        yield Feed(kind, namespace, frozenset(named), only, metadata_only)


def context_feeds(refs: Iterable[Ref], objects: Mapping[Ref, Object] | None = None) -> Iterator[Feed]:
    """The pods, ReplicaSets and events that explain them. With `objects`, other apps' pods are mostly left out."""
    homes: dict[str, list[Ref]] = defaultdict(list)
    for ref in refs:
        homes[ref.namespace].append(ref)
    homes.pop("", None)
    for namespace, here in homes.items():
        kinds = {ref.kind for ref in here}
        with_pods = [(objects or {}).get(ref) for ref in here if ref.kind in _WITH_PODS]
        labels = _common_selector(with_pods) if with_pods else None
        if with_pods or "Service" in kinds:
            yield Feed(EVENTS, namespace, fields="type=Warning")
        if with_pods:
            yield Feed(PODS, namespace, labels=labels)
        if "Deployment" in kinds:
            yield Feed(REPLICA_SETS, namespace, labels=labels)
        if "PersistentVolumeClaim" in kinds:
            yield Feed(EVENTS, namespace, fields="reason=WaitForFirstConsumer")


def diagnosis_rights(refs: Iterable[Ref]) -> Iterator[Right]:
    for feed in context_feeds(refs):
        yield from rights_on(feed.kind, feed.namespace, "list watch")
        if feed.kind == PODS:
            yield Right(feed.namespace, "", "pods/log", "get")


def _common_selector(objects: Sequence[Object | None]) -> str | None:
    """For each label that all of them select on, its values. A Job, a pod or a claim has none to go by."""
    found = (dig(obj, "apiVersion") == "apps/v1" and dig(obj, "spec", "selector", "matchLabels") for obj in objects)
    selectors = [labels if isinstance(labels, dict) else {} for labels in found]
    shared = {key: {str(each[key]) for each in selectors} for key in selectors[0] if all(key in s for s in selectors)}
    terms = (f"{key} in ({','.join(sorted(values))})" for key, values in shared.items())
    return ",".join(term for term in terms if _TERM.fullmatch(term)) or None
