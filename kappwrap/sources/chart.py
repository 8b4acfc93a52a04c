"""A chart and its values, fetched once, so that every render of a run sees the same."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from msgspec import Struct

from kappwrap.errors import BadInput
from kappwrap.manifest.objects import dig
from kappwrap.manifest.reader import read_value
from kappwrap.manifest.writer import json_text
from kappwrap.process.budget import Budget
from kappwrap.process.programs import caller_environment, find_program, scoped_environment
from kappwrap.process.stream import collect
from kappwrap.sources.files import Files
from kappwrap.sources.helm import complaint
from kappwrap.sources.secrets import SCHEME, Secrets
from kappwrap.spec.app import App
from kappwrap.spec.files import check_size
from kappwrap.spec.relative import assignments

LOOPBACK_REGISTRY = re.compile(r"oci://(?:127\.0\.0\.1|localhost)[:/]")  # spoken to without TLS, as Docker does
_LOOKUP = re.compile(rb"\{\{(?:[^{}]|\{(?!\{)|\}(?!\}))*?\blookup\b")
_RELEASE = re.compile(rb"\.(?:Revision|IsUpgrade|IsInstall)\b|\.Release\b(?!\.)")
_CAPABILITIES = re.compile(rb"Capabilities|kubeVersion")
_CRD_FILE = re.compile(r"(?:charts/[^/]+/)*crds/.*\.(?:ya?ml|json)")


class Chart(Struct, frozen=True):
    path: str  # a folder or an archive on this machine
    label: str  # such as podinfo-6.7.1
    values: dict[str, Any]  # from files and maps; Helm reads them on stdin, so none is in argv
    set_flags: list[str]
    crds: dict[str, bytes]  # the files under crds/, subcharts included
    stored: dict[str, bytes]  # the files that Helm keeps in its record
    reads_cluster: bool
    reads_capabilities: bool
    reads_release: bool  # its revision, or whether it is an upgrade

    @property
    def arguments(self) -> list[str]:
        return [self.path, "--values=-", *self.set_flags]

    @property
    def stdin(self) -> bytes:
        return f"{json_text(self.values)}\n".encode()


def load_chart(app: App, files: Files, secrets: Secrets, scratch: Path, budget: Budget) -> Chart:
    values: dict[str, Any] = {}
    for given in app.values:
        place = given if isinstance(given, str) else "values"
        layer = read_value(files.read(given), given) if isinstance(given, str) else given
        if not isinstance(layer, dict | None):
            raise BadInput(f"{place}: values must be a mapping", hint="write them as `key: value` lines")
        values = _merged(values, secrets.fill(layer or {}, place))
    flags = list(_set_flags(app, files, secrets, scratch))

    is_local = not app.repo and os.path.exists(str(app.chart))
    path = str(app.chart) if is_local else _pull(app, scratch, budget, anonymous=bool(files.root))
    contents = dict(_contents(path, Files(files.root if is_local else None)))
    if "Chart.yaml" not in contents:
        raise BadInput(f"{app.chart} is not a chart: it has no Chart.yaml", hint="for plain manifests use -f")
    about = read_value(contents["Chart.yaml"], f"{app.chart}/Chart.yaml")
    if is_local and app.chart_version not in (None, version := str(dig(about, "version"))):
        raise BadInput(
            f"{app.chart} is version {version}, not {app.chart_version}",
            hint="drop --chart-version, which picks a chart from a repository",
        )
    for name, content in contents.items():
        files.note(f"chart/{name}", content)
    files.note("values", json_text([values, app.set, app.set_string, app.set_file]).encode())
    # `tpl` runs values too.
    from_files = (file.read_bytes() for file in scratch.glob("value-*"))
    templates = [*contents.values(), repr([values, app.set, app.set_string]).encode(), *from_files]
    return Chart(
        path=os.path.abspath(path),
        label=f"{about.get('name')}-{about.get('version')}" if isinstance(about, dict) else str(app.chart),
        values=values,
        set_flags=flags,
        crds={name: content for name, content in contents.items() if _CRD_FILE.fullmatch(name)},
        stored=_stored(contents),
        reads_cluster=any(map(_LOOKUP.search, templates)),
        reads_capabilities=any(map(_CAPABILITIES.search, templates)),
        reads_release=any(map(_RELEASE.search, templates)),
    )


def _stored(contents: Mapping[str, bytes]) -> dict[str, bytes]:
    lines = contents.get(".helmignore", b"").decode(errors="replace").splitlines()
    patterns = [line.strip().strip("/") for line in lines if line.strip() and line[0] not in "#!"]

    def is_ignored(name: str) -> bool:
        parts = (*name.split("/"), name, *map(str, Path(name).parents[:-1]))
        return name.startswith("charts/") or any(fnmatch(part, pattern) for part in parts for pattern in patterns)

    return {name: content for name, content in contents.items() if not is_ignored(name)}


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **over, **{key: _merged(base[key], over[key]) for key in both}}


def _set_flags(app: App, files: Files, secrets: Secrets, scratch: Path) -> Iterator[str]:
    """Helm parses these itself, so they are typed as it types them. A secret reaches it in a private file."""

    def as_file(key: str, content: bytes) -> str:
        path = scratch / f"value-{os.urandom(6).hex()}"
        path.write_bytes(content)
        return f"--set-file={key}={path}"

    for flag, texts in (("--set", app.set), ("--set-string", app.set_string)):
        for text in texts:
            if SCHEME not in text:
                yield f"{flag}={text}"
                continue
            for key, value in assignments(text):
                is_secret = value.startswith(SCHEME)
                yield as_file(key, secrets.fill(value, flag).encode()) if is_secret else f"{flag}={key}={value}"
    for key, path in (pair for text in app.set_file for pair in assignments(text)):
        yield as_file(key, files.read(path))


def _pull(app: App, scratch: Path, budget: Budget, *, anonymous: bool) -> str:
    name = str(app.chart)
    if not app.repo and (name.startswith((".", "/")) or "/" not in name):
        raise BadInput(f"the chart {name} does not exist", hint="check the path, or name its repository with --repo")
    folder = scratch / "pulled"
    folder.mkdir()
    options = {"destination": folder, "repo": app.repo, "version": app.chart_version}
    flags = [f"--{key}={value}" for key, value in options.items() if value]
    if LOOPBACK_REGISTRY.match(name):
        flags.append("--plain-http")
    env = scoped_environment(str(scratch)) if anonymous else caller_environment()
    pulled = collect([find_program("helm"), "pull", *flags, "--", name], env=env, budget=budget)
    if pulled.exit_code:
        raise BadInput(
            f"cannot fetch the chart {name}: {complaint(pulled.stderr)}",
            hint="check its path or name, --repo, --chart-version and your login",
        )
    return str(next(folder.iterdir()))


def _contents(path: str, reader: Files) -> Iterator[tuple[str, bytes]]:
    if not os.path.isdir(path):
        yield from _unpacked(reader.read(path), path, "")
        return
    for each in filter(os.path.isfile, reader.walk(path, hidden=True)):
        yield from _file(os.path.relpath(each, path), reader.read(each))


def _file(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    if re.fullmatch(r"(?:charts/[^/]+/)*charts/[^/]+\.tgz", name):
        yield from _unpacked(content, name, f"{name}/")
    else:
        yield name, content


def _unpacked(archive: bytes, place: str, prefix: str) -> Iterator[tuple[str, bytes]]:
    import tarfile

    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for member in tar:
                check_size(size := size + member.size, place)
                if member.isfile() and (file := tar.extractfile(member)):
                    yield from _file(prefix + member.name.partition("/")[2], file.read())
    except (tarfile.TarError, EOFError, OSError):
        raise BadInput(f"{place} is not a chart archive", hint="give a chart's folder or its .tgz file") from None
