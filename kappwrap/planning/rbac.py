"""The rights that an app's own Roles and bindings demand, and rights written out as RBAC objects."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from kappwrap.cluster.rights import Right
from kappwrap.manifest.objects import Object, Ref, dig

RBAC = "rbac.authorization.k8s.io"


def granting(declared: Mapping[Ref, Object]) -> Iterator[tuple[Right, list[Right] | None]]:
    """To grant rights one must hold them, or else hold `escalate` or `bind`.

    Yields that verb for each role and binding, with the rights that would do instead, or None if they are not known
    or hold a wildcard.
    """
    for ref, obj in declared.items():
        if ref.group != RBAC:
            continue
        if ref.kind in ("Role", "ClusterRole"):
            yield Right(ref.namespace, RBAC, f"{ref.kind.lower()}s", "escalate"), _held(obj, ref.namespace)
        elif ref.kind in ("RoleBinding", "ClusterRoleBinding"):
            kind, name = str(dig(obj, "roleRef", "kind")), str(dig(obj, "roleRef", "name"))
            role = declared.get(Ref(RBAC, kind, ref.namespace if kind == "Role" else "", name))
            yield (
                Right(ref.namespace, RBAC, f"{kind.lower()}s", "bind", name),
                _held(role, ref.namespace) if role else None,
            )


def rbac_objects(rights: Iterable[Right], account: str, home: str, app: str) -> list[Object]:
    wanted = set(rights)
    everywhere = {(each.group, each.resource, each.verb, each.name) for each in wanted if not each.namespace}
    verbs: dict[str, dict[tuple[str, str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
    for right in wanted:
        unnamed = Right(right.namespace, right.group, right.resource, right.verb)
        implied = (
            right.namespace
            and {(right.group, right.resource, right.verb, name) for name in ("", right.name)} & everywhere
        )
        if not implied and not (right.name and right.resource and unnamed in wanted):
            verbs[right.namespace][right.group, right.resource, right.name].add(right.verb)

    objects: list[Object] = [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": home}}
    ]
    for namespace in sorted(verbs, key=lambda each: (each != home, each)):
        role = "Role" if namespace else "ClusterRole"
        metadata = {"name": f"kappwrap-{app}" if namespace == home else f"kappwrap-{home}-{app}"}
        head: Object = {
            "apiVersion": f"{RBAC}/v1",
            "kind": role,
            "metadata": metadata | ({"namespace": namespace} if namespace else {}),
        }
        binding = {
            "kind": f"{role}Binding",
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": metadata["name"]},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
        }
        objects += [head | {"rules": _rules(verbs[namespace])}, head | binding]
    return objects


def _held(role: Object, namespace: str) -> list[Right] | None:
    rights = []
    for rule in role.get("rules") or ():
        parts = (rule.get(key) or [""] for key in ("apiGroups", "resources", "verbs"))
        names = rule.get("resourceNames") or rule.get("nonResourceURLs") or [""]
        rights += [Right(namespace, *map(str, each)) for each in itertools.product(*parts, names)]
    has_wildcard = any("*" in str(right) for right in rights)
    return (
        None
        if has_wildcard or role.get("aggregationRule")
        else [each for each in rights if each.resource or not namespace]
    )


def _rules(verbs: Mapping[tuple[str, str, str], set[str]]) -> list[Object]:
    resources = defaultdict(list)
    for (group, resource, name), allowed in sorted(verbs.items()):
        resources[group, name, tuple(sorted(allowed)), bool(resource)].append(resource)
    return [
        {"apiGroups": [group], "resources": listed, **({"resourceNames": [name]} if name else {}), "verbs": [*allowed]}
        if is_resource
        else {"nonResourceURLs": [name], "verbs": [*allowed]}
        for (group, name, allowed, is_resource), listed in resources.items()
    ]
