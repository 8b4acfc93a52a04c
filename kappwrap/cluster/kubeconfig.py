"""Reading the caller's kubeconfig as kubectl does, and building those that scoped engines get."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from kappwrap.errors import BadInput, Unauthenticated
from kappwrap.manifest.objects import dig
from kappwrap.manifest.reader import read_value
from kappwrap.spec.decoding import nearest
from kappwrap.spec.files import read_file

_POD_CREDENTIALS = "/var/run/secrets/kubernetes.io/serviceaccount"
_INLINE_CLUSTER = ("server", "certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify")
_INLINE_USER = ("token", "client-certificate-data", "client-key-data")
_NOT_INLINE = ("exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "certificate-authority")


class Context(Struct, frozen=True):
    """One cluster and one user. With `files`, it is the caller's and engines read it there."""

    cluster: dict[str, Any]
    user: dict[str, Any]
    namespace: str = "default"
    name: str = "kappwrap"
    files: tuple[str, ...] = ()

    @property
    def server(self) -> str:
        return str(self.cluster["server"])

    def as_kubeconfig(self) -> dict[str, Any]:
        names = {"cluster": self.name, "user": self.name, "namespace": self.namespace}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "clusters": [{"name": self.name, "cluster": self.cluster}],
            "users": [{"name": self.name, "user": self.user}],
            "contexts": [{"name": self.name, "context": names}],
        }


def caller_context(kubeconfig: str | None, name: str | None) -> Context:
    if "" in (kubeconfig, name):
        raise BadInput("--kubeconfig or --context is empty", hint="give it a value, or leave it out")
    listed = (os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")).split(os.pathsep)
    paths = [kubeconfig] if kubeconfig else [path for path in listed if os.path.isfile(path)]
    if not paths and not name and (inside := _in_cluster()):
        return inside
    if not paths:
        raise BadInput(f"there is no kubeconfig at {', '.join(listed)}", hint="set KUBECONFIG or give --kubeconfig")
    configs = {os.path.abspath(path): read_value(read_file(path), path) for path in paths}
    context = _resolve(configs, name, ", ".join(paths))
    # A pipe, as from `--kubeconfig <(...)`, can be read only once, so engines get a copy.
    files = tuple(configs) if all(os.path.isfile(path) for path in configs) else ()
    return Context(context.cluster, context.user, context.namespace, context.name, files)


def untrusted_context(content: bytes, place: str) -> Context:
    """The current context of a kubeconfig from a Secret, with nothing that could run or read anything here."""
    context = _resolve({"": read_value(content, place)}, None, place)
    if unsafe := [key for key in _NOT_INLINE if context.user.get(key) or context.cluster.get(key)]:
        raise BadInput(
            f"{place} needs {', '.join(unsafe)}, which a kubeconfig from a Secret may not use",
            hint="put the CA and a token or client certificate inline",
        )
    user = {key: context.user[key] for key in _INLINE_USER if context.user.get(key)}
    if not user:
        raise Unauthenticated(f"{place} holds no token or client certificate", hint="put one in it, inline")
    return Context({key: context.cluster[key] for key in _INLINE_CLUSTER if key in context.cluster}, user)


def _resolve(configs: Mapping[str, Any], name: str | None, place: str) -> Context:
    def entries(section: str) -> dict[str, tuple[str, dict[str, Any]]]:
        """By name, with the file that each is from. The first file to use a name wins."""
        return {
            str(entry.get("name")): (path, entry[section])
            for path, config in reversed(list(configs.items()))
            if isinstance(listed := dig(config, f"{section}s"), list)
            for entry in listed
            if isinstance(dig(entry, section), dict)
        }

    contexts = entries("context")
    name = name or next(filter(None, (dig(config, "current-context") for config in configs.values())), None)
    if not contexts:
        raise BadInput(f"{place} holds no context", hint="it must be a kubeconfig that names a cluster and a user")
    if str(name) not in contexts:
        problem = f"has no context named {name}" if name else "has no current context"
        raise BadInput(f"{place} {problem}", hint=nearest(str(name), contexts))
    context = contexts[str(name)][1]
    path, cluster = entries("cluster").get(str(context.get("cluster")), ("", {}))
    if not cluster.get("server"):
        raise BadInput(f"the context {name} of {place} names no server", hint="add its cluster to the kubeconfig")
    if authority := cluster.get("certificate-authority"):
        cluster = cluster | {"certificate-authority": os.path.join(os.path.dirname(path), str(authority))}
    user = entries("user").get(str(context.get("user")), ("", {}))[1]
    return Context(cluster, user, str(context.get("namespace") or "default"), str(name))


def _in_cluster() -> Context | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    folder = Path(os.environ.get("KAPPWRAP_POD_CREDENTIALS", _POD_CREDENTIALS))
    if not host or not (folder / "token").is_file():
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    namespace = (folder / "namespace").read_text().strip() if (folder / "namespace").is_file() else "default"
    cluster = {"server": server, "certificate-authority": str(folder / "ca.crt")}
    return Context(cluster, {"tokenFile": str(folder / "token")}, namespace)
