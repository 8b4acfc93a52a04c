"""Finding the programs that kappwrap runs, and the environment that they get."""

import os
import shutil

from kappwrap.errors import ToolMissing

_WHERE_TO_GET = {
    "kapp": "https://carvel.dev/kapp/docs/latest/install/",
    "helm": "https://helm.sh/docs/intro/install/",
    "kubectl": "https://kubernetes.io/docs/tasks/tools/",
    "sops": "https://getsops.io/",
    "oras": "https://oras.land/docs/installation",
}

# These win over an explicit kubeconfig, or move the engine's records elsewhere.
_OVERRIDES = ("KAPP_", "HELM_KUBE", "HELM_NAMESPACE", "HELM_DRIVER", "HELM_MAX_HISTORY", "KUBECTL_", "POD_NAMESPACE")
_HARMLESS = ("PATH", "TMPDIR", "TZ", "LANG", "LC_ALL", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")


def find_program(name: str) -> str:
    """The path of `name`, from KAPPWRAP_<NAME> or else from PATH."""
    variable = f"KAPPWRAP_{name.upper()}"
    chosen = os.environ.get(variable)
    if path := shutil.which(chosen or name):
        return os.path.abspath(path)
    if chosen:
        raise ToolMissing(f"{variable} names {chosen}, which is not a program", hint=f"correct or unset {variable}")
    raise ToolMissing(
        f"{name} is not on PATH", hint=f"install it ({_WHERE_TO_GET[name]}), or set {variable} to its path"
    )


def caller_environment() -> dict[str, str]:
    """Nearly all of the caller's environment, because credential plugins read it."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OVERRIDES)}
    return kept | {"KUBERC": "off"}


def scoped_environment(home: str) -> dict[str, str]:
    """An environment that holds nothing of the caller's identity."""
    kept = {name: value for name, value in os.environ.items() if name in _HARMLESS or name.upper() in _PROXIES}
    return kept | {"HOME": home, "KUBERC": "off"}
