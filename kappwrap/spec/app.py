"""One app: where its objects come from, where they go, as whom, and under which guards."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

Duration = str | float  # "90s", "5m", "1h30m", or seconds


class Settings(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """The base of all that users write: keys are in camel case, and an unknown one is an error."""


class ConfigFiles(Settings, frozen=True, kw_only=True):
    name: str  # of the ConfigMap
    files: Sequence[str] = ()  # PATH or KEY=PATH: each is one key, kept byte for byte
    env_files: Sequence[str] = ()  # each NAME=VALUE line is one key, for `envFrom`
    namespace: str | None = None


class Transform(Settings, frozen=True, kw_only=True):
    command: Sequence[str]
    config: Mapping[str, Any] | None = None  # the ResourceList's functionConfig
    timeout: Duration = "60s"


class Ignore(Settings, frozen=True, kw_only=True):
    """Fields that others own. A selector that is left out matches every object."""

    paths: Sequence[str]  # such as spec.replicas, spec.template.spec.containers[app].image, data["a.b"]
    group: str | None = None
    kind: str | None = None
    namespace: str | None = None
    name: str | None = None


class Match(Settings, frozen=True, kw_only=True):
    """Holds when the named condition has `status`, or when the field at `path` is one of `values`."""

    condition: str | None = None
    status: str | bool = "True"
    path: str | None = None
    values: Sequence[str | int | bool] = ()


class ReadinessRule(Settings, frozen=True, kw_only=True):
    kind: str
    group: str | None = None
    ready: Sequence[Match] = ()  # all must hold
    failed: Sequence[Match] = ()  # any one is enough


class SecretProvider(Settings, frozen=True, kw_only=True):
    type: str  # "vault" or "sops"
    address: str | None = None
    namespace: str | None = None
    ca_file: str | None = None
    folder: str | None = None  # sops: where the encrypted files are


class App(Settings, frozen=True, kw_only=True):
    """An app to deploy. Each field is a flag of the CLI and, in camel case, a key of `kappwrap.yaml`."""

    name: str
    namespace: str | None = None
    default_namespace: str | None = None
    engine: str | None = None

    files: Sequence[str] = ()
    manifests: str | Sequence[Mapping[str, Any]] | None = None  # inline: YAML text, or objects
    kustomize: str | None = None
    chart: str | None = None
    repo: str | None = None
    chart_version: str | None = None
    values: Sequence[str | Mapping[str, Any]] = ()
    set: Sequence[str] = ()
    set_string: Sequence[str] = ()
    set_file: Sequence[str] = ()
    config_files: Sequence[ConfigFiles] = ()
    transforms: Sequence[Transform] = ()
    secrets: Mapping[str, SecretProvider] = {}  # a file's top-level `secrets` are copied to each of its apps

    service_account: str | None = None
    kubeconfig_secret: str | None = None  # NAME or NAME:KEY
    into_ns: str | None = None
    map_ns: Mapping[str, str] = {}
    raw_options: Sequence[str] = ()
    create_namespace: bool = False

    timeout: Duration = "5m"
    lock_timeout: Duration = "5m"
    wait: bool = True
    fail_after: Duration | None = None  # or "never"; by default 60s, and 15s for an absent image
    readiness: Sequence[ReadinessRule] = ()
    atomic: bool = False
    history_max: int = 10
    skip_hooks: bool = False

    adopt: bool = False
    allow_empty: bool = False
    allow_replace: bool = False
    allow_data_loss: bool = False
    force_conflicts: bool = True
    ignore: Sequence[Ignore] = ()

    @property
    def has_source(self) -> bool:
        return bool(self.files or self.kustomize or self.chart or self.config_files) or self.manifests is not None
