"""Fields that a deploy leaves as they are live: those under `ignore`, and those that controllers write."""

from collections.abc import Collection, Iterator, Sequence

from kappwrap.manifest.objects import Object, Ref, dig
from kappwrap.manifest.paths import Path, copied, parse_path
from kappwrap.planning.fields import entries, owners
from kappwrap.planning.model import Objects
from kappwrap.spec.app import Ignore

_REPLICAS = ("spec", "replicas")


def yielded(declared: Objects, live: Objects, rules: Sequence[Ignore], managers: Collection[str]) -> dict[Ref, Object]:
    scaled = {
        (dig(obj, "spec", "scaleTargetRef", "kind"), ref.namespace, dig(obj, "spec", "scaleTargetRef", "name"))
        for ref, obj in declared.items()
        if ref.kind == "HorizontalPodAutoscaler"
    }
    result = dict(declared)
    for ref in declared.keys() & live.keys():
        is_scaled = (ref.kind, ref.namespace, ref.name) in scaled
        for path in (*_ignored(ref, rules), *_left_to_others(declared[ref], live[ref], managers, is_scaled)):
            result[ref] = copied(result[ref], live[ref], path)
    return result


def _ignored(ref: Ref, rules: Sequence[Ignore]) -> Iterator[Path]:
    for rule in rules:
        if all(getattr(rule, part) in (None, getattr(ref, part)) for part in Ref.__struct_fields__):
            yield from map(parse_path, rule.paths)


def _left_to_others(declared: Object, live: Object, managers: Collection[str], is_scaled: bool) -> Iterator[Path]:
    if declared.get("aggregationRule") and "rules" in declared:
        yield ("rules",)
    if dig(live, *_REPLICAS) is None:
        return
    if dig(declared, *_REPLICAS) is not None:
        autoscaler = ("kube-controller-manager", "scale")
        if is_scaled or any((entry.get("manager"), entry.get("subresource")) == autoscaler for entry in entries(live)):
            yield _REPLICAS
        return
    is_ours = dig(owners(live, managers)[0], "f:spec", "f:replicas") is not None
    if is_ours and dig(live, *_REPLICAS) != 1 and "." not in declared["apiVersion"]:
        yield _REPLICAS  # to give the field up would reset the workload to one pod
