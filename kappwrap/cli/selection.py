"""From flags, a file or a saved plan to the apps that a command is for."""

import os
from collections.abc import Mapping
from typing import Any

from kappwrap.errors import BadInput
from kappwrap.spec.app import App
from kappwrap.spec.decoding import BadSetting
from kappwrap.spec.stack import Stack
from kappwrap.spec.validate import app_from

Given = Mapping[str, Any]

_DEFAULT_FILE = "kappwrap.yaml"
_KEYS = dict(zip(App.__struct_fields__, App.__struct_encode_fields__, strict=True))
_NEED_NO_APP = ("list", "import", "doctor", "cleanup")


def invocation_of(given: Given) -> dict[str, Any]:
    """All that picks and describes the apps, as plain data that a plan file can hold."""
    flags = {_KEYS[name]: value for name, value in given.items() if name in _KEYS}
    flags = {key: list(value) if isinstance(value, tuple) else value for key, value in flags.items()}
    if "mapNs" in flags:
        if any(pair.count("=") != 1 for pair in flags["mapNs"]):
            raise BadInput("--map-ns takes two namespaces", hint="write it as --map-ns FROM=TO")
        flags["mapNs"] = dict(pair.split("=") for pair in flags["mapNs"])
    picks = {name: given[name] for name in ("config", "apps", "clusters", "shard", "context") if name in given}
    if "plan_in" in given:
        from kappwrap.operations.planfile import read_plan

        saved = read_plan(given["plan_in"]).invocation
        return {**saved, **picks, "flags": {**saved.get("flags", {}), **flags}}
    has_source = flags.keys() & {"files", "kustomize", "chart"}
    if "config" not in picks and not has_source and os.path.exists(_DEFAULT_FILE):
        picks |= {"config": _DEFAULT_FILE, "implied": True}
    return {**picks, "flags": flags}


def stack_of(command: str, invocation: Given, given: Given) -> Stack:
    flags, apps, clusters, shard = (invocation.get(key) or () for key in ("flags", "apps", "clusters", "shard"))
    flags = dict(flags)
    if given.get("restricted") and "namespace" not in given:
        raise BadInput("--restricted needs -n", hint="name the one namespace that the app may call home")
    if path := invocation.get("config"):
        from kappwrap.spec.config import load_config

        # Under --restricted, -n is a limit on what the file asks for, and must not silently move an app.
        defaults = {"namespace": flags.pop("namespace")} if given.get("restricted") else {}
        stack = load_config(path, flags, apps, defaults)
        listed = {entry.app.name for entry in stack.listed}
        is_elsewhere = invocation.get("implied") and "namespace" in given and apps and not listed & {*apps}
        if not is_elsewhere or _says_where_or_as_whom(stack):
            if command == "delete" and not apps and not given.get("all_apps"):
                raise BadInput(f"this would delete every app of {path}", hint="add --all, or pick some with -a")
            picked = stack.picking(apps, clusters, shard or None)
            _check_context(invocation.get("context"), stack, picked)
            return picked
        flags |= defaults
    if clusters or shard or command == "cleanup":
        raise BadInput(
            f"{'cleanup' if command == 'cleanup' else '--cluster or --shard'} needs a kappwrap.yaml",
            hint="name one with -c",
        )
    if len(apps) != 1 and command not in _NEED_NO_APP:
        if not apps and os.path.exists("kappwrap.yml"):
            raise BadInput("no app is named, and kappwrap.yml is not read by default", hint=f"call it {_DEFAULT_FILE}")
        raise BadInput(
            "several apps need a kappwrap.yaml" if apps else "no app is named",
            hint="give one -a NAME, or list the apps in a file and name it with -c",
        )
    try:
        return Stack.of(app_from({**flags, "name": apps[0] if apps else command}))
    except BadSetting as error:
        raise error.as_flag() from None


def _says_where_or_as_whom(stack: Stack) -> bool:
    """Then a mistyped name must not turn into a run as the caller, on the current context."""
    return bool(stack.clusters) or any(each.app.service_account or each.app.kubeconfig_secret for each in stack.listed)


def _check_context(context: str | None, stack: Stack, picked: Stack) -> None:
    """A slip for --cluster would otherwise reach every cluster."""
    is_unused = context and all(cluster.context for cluster in stack.clusters.values())
    if is_unused and any(cluster.context != context for cluster in picked.clusters.values()):
        raise BadInput(
            "--context has no effect, since each cluster of the file names its own",
            hint=f"pick with --cluster, from: {', '.join(stack.clusters)}",
        )
