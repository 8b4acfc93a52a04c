"""kapp's record of an app: a ConfigMap with JSON in it."""

import msgspec
from msgspec import Struct

from kappwrap.cluster.api import CONFIG_MAPS, Api
from kappwrap.engines.base import Record
from kappwrap.engines.kapp import marks
from kappwrap.errors import BadInput
from kappwrap.manifest.objects import Object, dig, labels_of, ref_of
from kappwrap.results import GroupKind, InternalAppMeta, LastChange, RevisionStatus

IS_APP = "kapp.k14s.io/is-app"
_QUALIFIED = ".apps.k14s.io"


class _Change(Struct, frozen=True):
    successful: bool | None = None
    namespaces: tuple[str, ...] | None = None


class _Spec(Struct, frozen=True, rename="camel"):
    label_key: str
    label_value: str
    last_change_name: str = ""
    last_change: _Change = _Change()
    used_gks: tuple[GroupKind, ...] | None = msgspec.field(default=None, name="usedGKs")


class KappRecord(Struct, frozen=True):
    config_map: str
    record: Record
    meta: InternalAppMeta
    knows_kinds: bool  # an old kapp did not note them

    @property
    def kapp_name(self) -> str:
        return self.config_map.removesuffix(_QUALIFIED)


def app_name(config_map: str) -> str:
    name = config_map.removesuffix(_QUALIFIED)
    return name.removesuffix(".app") if name.endswith(".app") else name.removesuffix("-ctrl")


def record_names(app: str) -> list[str]:
    """In order of preference: ours and kapp-controller's, an older kapp-controller's, and bare kapp's."""
    return [name + suffix for name in (f"{app}.app", f"{app}-ctrl", app) for suffix in (_QUALIFIED, "")]


def find(api: Api, namespace: str, app: str, *, may_list: bool) -> KappRecord | None:
    listed = api.list(CONFIG_MAPS, namespace, labels=IS_APP).items if may_list else []
    named = {obj["metadata"]["name"]: obj for obj in listed}
    found = (named.get(name) if may_list else api.get(CONFIG_MAPS, namespace, name) for name in record_names(app))
    return next((parse(obj) for obj in found if obj and IS_APP in labels_of(obj)), None)


def parse(obj: Object) -> KappRecord:
    ref = ref_of(obj)
    try:
        spec = msgspec.json.decode(dig(obj, "data", "spec") or "", type=_Spec)
    except msgspec.DecodeError as error:
        raise BadInput(f"kapp's record {ref} is damaged: {error}", hint="restore it; nothing was changed") from None
    meta = InternalAppMeta(
        spec.label_key, spec.label_value, LastChange(spec.last_change.namespaces or ()), spec.used_gks or ()
    )
    fingerprint = f"{spec.label_value} {spec.last_change_name}"
    status: RevisionStatus = "failed" if spec.last_change.successful is False else "deployed"
    record = Record(ref.namespace, app_name(ref.name), fingerprint, status, claim=marks.claim_by(spec.label_value))
    return KappRecord(ref.name, record, meta, spec.used_gks is not None)
