"""JSON Schemas, generated from the types that read the file and write the output."""

from collections.abc import Callable
from typing import Any

import msgspec

from kappwrap.engines.registry import ENGINES
from kappwrap.events import KINDS
from kappwrap.results import SCHEMA, Result
from kappwrap.spec.app import App
from kappwrap.spec.config import File

Schema = dict[str, Any]

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def _config() -> Schema:
    (file, _), definitions = msgspec.json.schema_components([File, App])
    keys = {key: each for key, each in definitions.pop("App")["properties"].items() if key != "name"}
    keys["engine"] = {"enum": list(ENGINES)}
    names = {"type": "array", "items": {"type": "string"}}
    closed = {"type": ["object", "null"], "additionalProperties": False}
    by_cluster = {"type": "object", "additionalProperties": {"$ref": "#/$defs/Overrides"}}
    app_keys = keys | {"needs": names, "clusters": {"anyOf": [names, by_cluster]}}
    definitions |= {
        "Overrides": closed | {"properties": keys},
        "App": closed | {"properties": app_keys},
        "Defaults": closed
        | {"properties": {key: each for key, each in app_keys.items() if key not in ("needs", "allowDataLoss")}},
    }
    definitions["File"]["properties"] |= {
        "defaults": {"$ref": "#/$defs/Defaults"},
        "apps": {"type": "object", "additionalProperties": {"$ref": "#/$defs/App"}},
    }
    return {**_DIALECT, "title": "kappwrap.yaml", **file, "required": ["apps"], "$defs": definitions}


def _result() -> Schema:
    return {**_DIALECT, "title": "A result of kappwrap", **msgspec.json.schema(Result)}


def _event() -> Schema:
    payloads, definitions = msgspec.json.schema_components(KINDS)
    optional_text = {"type": ["string", "null"]}
    envelope = {
        "schema": {"const": SCHEMA},
        "ts": {"type": "string", "format": "date-time"},
        "id": {"type": ["string", "integer", "null"], "description": "Only from a worker."},
        **dict.fromkeys(("app", "namespace", "cluster"), optional_text),
    }
    kinds = [
        {"properties": {"kind": {"const": kind}, kind: payload}, "required": [kind]}
        for kind, payload in zip(KINDS.values(), payloads, strict=True)
    ]
    required = ["schema", "ts", "app", "namespace", "cluster", "kind"]
    return {
        **_DIALECT,
        "title": "An event of kappwrap",
        "properties": envelope,
        "required": required,
        "oneOf": kinds,
        "$defs": definitions,
    }


SCHEMAS: dict[str, Callable[[], Schema]] = {"config": _config, "result": _result, "event": _event}
