"""The stores that secret references can name besides `env` and `file`. Each returns the mapping at a path."""

import json
import os
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import dig
from kappwrap.process.budget import Budget
from kappwrap.process.capture import capture
from kappwrap.process.programs import caller_environment, find_program
from kappwrap.process.threads import in_background
from kappwrap.spec.app import SecretProvider


def from_sops(provider: SecretProvider, path: str, budget: Budget) -> Any:
    file = os.path.abspath(os.path.join(provider.folder or ".", path))
    argv = [find_program("sops"), "--disable-version-check", "--decrypt", "--output-type=json", file]
    decrypted = capture(argv, env=caller_environment(), budget=budget)
    if decrypted.exit_code:
        raise BadInput(f"sops failed: {' '.join(decrypted.stderr.split())[:300]}")
    return json.loads(decrypted.stdout)


def from_vault(provider: SecretProvider, path: str, budget: Budget) -> Any:
    def get(api_path: str) -> Any:
        return in_background(lambda: _vault_request(provider, api_path))(budget)["data"]

    # Any token with a right under a mount may ask this, and it is how Vault's own CLI tells KV 1 from KV 2.
    mount = get(f"sys/internal/ui/mounts/{path}")
    if dig(mount, "options", "version") != "2":
        return get(path)
    return get(f"{mount['path']}data/{path.removeprefix(mount['path'])}")["data"]


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would send the token on to any host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _vault_request(provider: SecretProvider, path: str) -> Any:
    address = provider.address or os.environ.get("VAULT_ADDR", "")
    saved = Path.home() / ".vault-token"
    token = os.environ.get("VAULT_TOKEN") or (saved.read_text().strip() if saved.is_file() else "")
    if not address.startswith(("https://", "http://")):
        raise BadInput("Vault has no address", hint="give the provider an `address`, or set VAULT_ADDR")
    if not token:
        raise BadInput("there is no Vault token", hint="set VAULT_TOKEN or run `vault login`")
    namespace = provider.namespace or os.environ.get("VAULT_NAMESPACE", "")
    headers = {"X-Vault-Token": token.strip()} | ({"X-Vault-Namespace": namespace} if namespace else {})
    try:
        tls = ssl.create_default_context(cafile=provider.ca_file or os.environ.get("VAULT_CACERT"))
        opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=tls))
        request = urllib.request.Request(f"{address.rstrip('/')}/v1/{quote(path)}", headers=headers)
        with opener.open(request, timeout=30) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        causes = {403: "Vault refused the token, or has no such mount", 404: "Vault has nothing at that path"}
        raise BadInput(causes.get(error.code, f"Vault answered {error.code} {error.reason}")) from None
    except (OSError, ValueError) as error:
        raise BadInput(
            f"cannot read from Vault at {address}: {getattr(error, 'reason', type(error).__name__)}"
        ) from None


PROVIDERS: dict[str, Callable[[SecretProvider, str, Budget], Any]] = {"sops": from_sops, "vault": from_vault}
