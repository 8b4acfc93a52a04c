"""Checks of an app's settings that need neither files nor a cluster."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from kappwrap.errors import BadInput
from kappwrap.manifest.paths import parse_path
from kappwrap.spec.app import App
from kappwrap.spec.decoding import BadSetting, convert
from kappwrap.spec.durations import seconds

_LABEL = re.compile(r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?")
_SUBDOMAIN = re.compile(r"[a-z0-9](?:[-.a-z0-9]*[a-z0-9])?")
_LONGEST_APP_NAME = 53  # Helm's limit


def app_from(data: Mapping[str, Any]) -> App:
    """An app from the keys of `kappwrap.yaml` or of a worker's request."""
    app = convert(data, App)
    _check(app)
    return app


def validated(app: App) -> App:
    """An app that a program built, checked as a file's would be. Paths may be given as Path objects."""
    try:
        return app_from(msgspec.to_builtins(app, enc_hook=_plain))
    except TypeError as error:
        raise BadInput(f"the app's settings are not plain data: {error}", hint="use text, lists and dicts") from None


def check_label(path: tuple[str, ...], name: str, longest: int = 63) -> None:
    if len(name) > longest or not _LABEL.fullmatch(name):
        raise BadSetting(
            path,
            f"{name!r} is not a valid name",
            hint=f"use at most {longest} lower-case letters, digits and inner hyphens",
        )


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


def _check(app: App) -> None:
    check_label(("name",), app.name, _LONGEST_APP_NAME)
    for key, name in {
        "namespace": app.namespace,
        "defaultNamespace": app.default_namespace,
        "intoNs": app.into_ns,
    }.items():
        if name is not None:
            check_label((key,), name)
    for name in (*app.map_ns, *app.map_ns.values()):
        check_label(("mapNs",), name)
    _check_identity(app)
    _check_sources(app)
    for key, duration in {"timeout": app.timeout, "lockTimeout": app.lock_timeout, "failAfter": app.fail_after}.items():
        if duration is not None:
            _at(key, seconds, duration)
    if seconds(app.timeout) == 0:
        raise BadSetting(("timeout",), "it must be more than zero", hint="for no limit, write `never`")
    if app.history_max < 1:
        raise BadSetting(("historyMax",), "it must be at least 1", hint="the default is 10")
    if app.into_ns and app.map_ns:
        raise BadSetting(("mapNs",), "it cannot be used with intoNs", hint="keep one of --into-ns and --map-ns")
    if app.atomic and not app.wait:
        raise BadSetting(("atomic",), "it needs the wait to see a failure", hint="drop --no-wait or --atomic")
    _check_rules(app)


def _check_identity(app: App) -> None:
    # An empty name must not mean "the caller": it is usually an unset variable in a CI job.
    secret = app.kubeconfig_secret and app.kubeconfig_secret.partition(":")[0]
    for key, name in {"serviceAccount": app.service_account, "kubeconfigSecret": secret}.items():
        if name is not None and not _SUBDOMAIN.fullmatch(name):
            raise BadSetting((key,), f"{name!r} is not a valid name", hint="name one in the app's namespace")
    if app.service_account and app.kubeconfig_secret:
        raise BadSetting(("kubeconfigSecret",), "it cannot be used with serviceAccount", hint="keep one identity")


def _check_sources(app: App) -> None:
    if app.chart and app.files:
        raise BadSetting(("files",), "a chart takes no manifest files", hint="give a values file with --values, not -f")
    if app.chart and (app.kustomize or app.manifests is not None):
        raise BadSetting(("chart",), "it cannot be used with kustomize or manifests", hint="make them two apps")
    for_charts = {
        "repo": app.repo,
        "chartVersion": app.chart_version,
        "values": app.values,
        "set": app.set,
        "setString": app.set_string,
        "setFile": app.set_file,
    }
    for key, value in for_charts.items():
        if value and not app.chart:
            raise BadSetting((key,), "it applies only to a chart", hint="name one with --chart")
    for key, entries in {"set": app.set, "setString": app.set_string, "setFile": app.set_file}.items():
        if any("=" not in entry for entry in entries):
            raise BadSetting((key,), "an entry has no `=`", hint="write each as KEY=VALUE")


def _check_selector(key: str, group: str | None, kind: str | None) -> None:
    if kind and not kind[0].isupper():
        raise BadSetting((key,), f"no kind is spelled {kind}", hint="write it as a manifest does, such as Deployment")
    if group and ("/" in group or group == "v1"):
        raise BadSetting((key,), f"the group {group} holds a version", hint='write it like apps, or "" for the core')


def _check_rules(app: App) -> None:
    for key, rules in (("ignore", app.ignore), ("readiness", app.readiness)):
        for each in rules:
            _check_selector(key, each.group, each.kind)
    for rule in app.ignore:
        for path in rule.paths:
            _at("ignore", parse_path, path)
    for match in (match for rule in app.readiness for match in (*rule.ready, *rule.failed)):
        if (match.condition is None) == (match.path is None) or (match.path and not match.values):
            raise BadSetting(("readiness",), "a match is incomplete", hint="give `condition`, or `path` and `values`")
        if match.path:
            _at("readiness", parse_path, match.path)
    for transform in app.transforms:
        _at("transforms", seconds, transform.timeout)
        if not transform.command:
            raise BadSetting(("transforms",), "a command is empty", hint="write it as [program, argument, ...]")
    for name, provider in app.secrets.items():
        if provider.type not in ("vault", "sops") or name in ("env", "file"):
            raise BadSetting(
                ("secrets", name), "this is not a provider", hint="its type is vault or sops; env and file are built in"
            )


def _at(key: str, parse: Callable[[Any], object], value: Any) -> None:
    try:
        parse(value)
    except BadInput as error:
        raise BadSetting((key,), error.message, hint=error.hint) from None
