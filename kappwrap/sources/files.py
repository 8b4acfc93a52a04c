"""The user's files, read once, fingerprinted, and confined to one folder where the description is not trusted."""

import hashlib
import os
from collections.abc import Iterator

from kappwrap.errors import BadInput, encodable
from kappwrap.manifest.objects import Document
from kappwrap.manifest.reader import read_documents
from kappwrap.spec.files import check_size, read_file

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_MANIFESTS = (".yaml", ".yml", ".json")


class Files:
    def __init__(self, confined_to: str | None = None) -> None:
        self.root = confined_to and os.path.realpath(confined_to)
        self.hashes: dict[str, str] = {}  # of each input, by its name
        self._size = 0

    def check(self, path: str) -> None:
        if self.root and (path == "-" or os.path.commonpath([self.root, os.path.realpath(path)]) != self.root):
            raise BadInput(f"{path} leads outside {self.root}", hint="--restricted reads only inside that folder")

    def read(self, path: str) -> bytes:
        self.check(path)
        content = read_file(path)
        self.note(path, content)
        return content

    def note(self, name: str, content: bytes) -> None:
        self._size += len(content)
        check_size(self._size, name)
        self.hashes[encodable(name)] = hashlib.sha256(content).hexdigest()

    def walk(self, folder: str, *, hidden: bool = False) -> Iterator[str]:
        """Every file below `folder` in a stable order. Links are followed, and a loop is walked once."""
        seen, skipped = set(), None if self.root else ".git"  # Helm would follow a link in there too

        def refuse(error: OSError) -> None:  # to skip it would prune the objects inside
            raise BadInput(f"cannot read {error.filename}: {error.strerror}", hint="check its permissions")

        for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
            self.check(parent)
            seen.add(os.path.realpath(parent))
            folders[:] = sorted(
                name
                for name in folders
                if (hidden or name[0] != ".") and name != skipped and os.path.realpath(f"{parent}/{name}") not in seen
            )
            yield from (os.path.join(parent, name) for name in sorted(names) if hidden or name[0] != ".")

    def manifests(self, path: str) -> Iterator[Document]:
        paths = list(self.walk(path)) if path != "-" and os.path.isdir(path) else [path]
        for each in paths:
            if os.path.basename(each) in KUSTOMIZATIONS:
                raise BadInput(f"{each} is a kustomization", hint=f"use -k {os.path.dirname(each) or '.'}, not -f")
            if os.path.basename(each) == "Chart.yaml":
                raise BadInput(f"{each} belongs to a chart", hint=f"use --chart {os.path.dirname(each) or '.'}, not -f")
        for each in paths:
            if each == path or each.lower().endswith(_MANIFESTS):
                yield from read_documents(self.read(each), "stdin" if each == "-" else encodable(each))
