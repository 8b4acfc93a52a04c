"""The Secrets and ConfigMaps that a pod needs before it can start, and a kubelet's words for their absence."""

import base64

from devkit.api import Api, Object


class Missing(Exception):
    """The message is the kubelet's."""


def environment(api: Api, namespace: str, container: Object) -> dict[str, str]:
    env: dict[str, str] = {}
    for source in container.get("envFrom", []):
        for field, kind in (("configMapRef", "ConfigMap"), ("secretRef", "Secret")):
            if ref := source.get(field):
                data = _data(api, namespace, kind, ref)
                env |= {source.get("prefix", "") + key: value for key, value in data.items()}
    for variable in container.get("env", []):
        env[variable["name"]] = variable.get("value", "")
        for field, kind in (("configMapKeyRef", "ConfigMap"), ("secretKeyRef", "Secret")):
            if ref := variable.get("valueFrom", {}).get(field):
                data = _data(api, namespace, kind, ref)
                if ref["key"] not in data and not ref.get("optional"):
                    raise Missing(f"couldn't find key {ref['key']} in {kind} {namespace}/{ref['name']}")
                env[variable["name"]] = data.get(ref["key"], "")
    return env


def check_volumes(api: Api, namespace: str, volumes: list[Object]) -> None:
    for volume in volumes:
        if volume["name"].startswith("kube-api-access-"):  # in every pod, and not worth a request for each
            continue
        try:
            for source in (volume, *volume.get("projected", {}).get("sources", [])):
                _check_source(api, namespace, source)
        except Missing as cause:
            raise Missing(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {cause}') from None


def _check_source(api: Api, namespace: str, source: Object) -> None:
    for field, kind, lacks in (
        ("configMap", "ConfigMap", "configmap references non-existent config key"),
        ("secret", "Secret", "references non-existent secret key"),
    ):
        if (ref := source.get(field)) and not ref.get("optional"):
            data = _data(api, namespace, kind, ref)
            for item in ref.get("items", []):
                if item["key"] not in data:
                    raise Missing(f"{lacks}: {item['key']}")


def _data(api: Api, namespace: str, kind: str, ref: Object) -> dict[str, str]:
    name = ref.get("name") or ref.get("secretName", "")
    obj = api.find("v1", kind, name, namespace)
    if obj is None and not ref.get("optional"):
        raise Missing(f'{kind.lower()} "{name}" not found')
    obj = obj or {}
    plain, encoded = ({}, obj.get("data")) if kind == "Secret" else (obj.get("data", {}), obj.get("binaryData"))
    return plain | {key: base64.b64decode(value).decode(errors="replace") for key, value in (encoded or {}).items()}
