"""What tests import. docs/development.md shows how they fit together."""

from devkit import ROOT
from devkit.api import ApiError
from devkit.sandbox import Sandbox
from devkit.toolchain import USER_ENV, tool
from devkit.waiting import wait_until

from tests.support.engines import ENGINES, Engine
from tests.support.objects import (
    chart,
    configmap,
    crd,
    custom_resource,
    deployment,
    job,
    manifest,
    namespace,
    pod,
    pvc,
    secret,
    service,
    service_account,
    statefulset,
)

__all__ = [
    "ENGINES",
    "ROOT",
    "USER_ENV",
    "ApiError",
    "Engine",
    "Sandbox",
    "chart",
    "configmap",
    "crd",
    "custom_resource",
    "deployment",
    "job",
    "manifest",
    "namespace",
    "pod",
    "pvc",
    "secret",
    "service",
    "service_account",
    "statefulset",
    "tool",
    "wait_until",
]
