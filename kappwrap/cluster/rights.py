"""Rights as values, and which of them an identity lacks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from kappwrap.cluster.api import Api
from kappwrap.cluster.discovery import Kind
from kappwrap.process.threads import parallel_map

_REVIEWS = "/apis/authorization.k8s.io/v1"


class Right(Struct, frozen=True, order=True):
    namespace: str  # "" for cluster-wide
    group: str
    resource: str
    verb: str
    name: str = ""  # "" for any; with no resource, a URL path

    def __str__(self) -> str:
        what = ".".join(filter(None, (self.resource, self.group)))
        where = f"in namespace {self.namespace}" if self.namespace else "cluster-wide"
        return " ".join(filter(None, (self.verb, what, self.name, where)))


def rights_on(kind: Kind, namespace: str, verbs: str, name: str = "") -> Iterator[Right]:
    """A create cannot be limited to a name, nor can a list or a watch that picks none."""
    for verb in verbs.split():
        limit = "" if verb in ("create", "list", "watch") else name
        yield Right(namespace if kind.namespaced else "", kind.group, kind.plural, verb, limit)


def missing(api: Api, rights: Iterable[Right]) -> list[Right]:
    """One review of the rules in each namespace settles most; the server is then asked about each of the rest."""
    wanted = sorted(set(rights))

    def rules_in(namespace: str) -> list[Any]:
        review = api.request("POST", f"{_REVIEWS}/selfsubjectrulesreviews", {"spec": {"namespace": namespace}})
        return review["status"].get("resourceRules") or []

    def is_denied(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        target = {"namespace": right.namespace, "group": right.group, "name": right.name, "verb": right.verb}
        spec = (
            {"resourceAttributes": {**target, "resource": resource, "subresource": subresource}}
            if resource
            else {"nonResourceAttributes": {"path": right.name, "verb": right.verb}}
        )
        return not api.request("POST", f"{_REVIEWS}/selfsubjectaccessreviews", {"spec": spec})["status"]["allowed"]

    namespaces = sorted({right.namespace for right in wanted} - {""})
    rules = dict(zip(namespaces, parallel_map(rules_in, namespaces), strict=True))
    doubtful = [right for right in wanted if not any(_grants(rule, right) for rule in rules.get(right.namespace, ()))]
    return [right for right, denied in zip(doubtful, parallel_map(is_denied, doubtful), strict=True) if denied]


def _grants(rule: Mapping[str, Any], right: Right) -> bool:
    asked = {"verbs": right.verb, "apiGroups": right.group, "resources": right.resource}
    named = not rule.get("resourceNames") or right.name in rule["resourceNames"]
    return named and all({value, "*"} & set(rule.get(key) or ()) for key, value in asked.items())
