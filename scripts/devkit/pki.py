"""The sandbox's keys and certificates."""

import secrets
import shutil
import subprocess
from pathlib import Path

from devkit.toolchain import tool

EXTENSIONS = """\
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[leaf]
subjectAltName = IP:127.0.0.1, DNS:localhost
extendedKeyUsage = serverAuth, clientAuth
authorityKeyIdentifier = keyid
"""


def create_authority(folder: Path) -> None:
    """Writes ca.crt, server.crt, server.key and accounts.key, which signs service account tokens."""
    (folder / "openssl.cnf").write_text(EXTENSIONS)
    _new_key(folder, "accounts")
    _new_key(folder, "ca")
    _openssl(folder, "req -x509 -config openssl.cnf -extensions ca -key ca.key -out ca.crt -days 365 -subj /CN=sandbox")
    issue(folder, "server", "/CN=127.0.0.1")


def issue(folder: Path, name: str, subject: str) -> tuple[Path, Path]:
    """A certificate and its key, good for a client or for a server on 127.0.0.1."""
    _new_key(folder, name)
    _openssl(folder, f"req -new -config openssl.cnf -key {name}.key -out {name}.csr -subj", subject)
    signer = f"-CA ca.crt -CAkey ca.key -set_serial {secrets.randbits(63)} -extfile openssl.cnf -extensions leaf"
    _openssl(folder, f"x509 -req -in {name}.csr -out {name}.crt -days 365 {signer}")
    return folder / f"{name}.crt", folder / f"{name}.key"


def _new_key(folder: Path, name: str) -> None:
    _openssl(folder, f"ecparam -name prime256v1 -genkey -noout -out {name}.key")


def _openssl(folder: Path, words: str, *more: str) -> None:
    program = shutil.which("openssl") or tool("openssl")
    subprocess.run([program, *words.split(), *more], cwd=folder, check=True, capture_output=True)
