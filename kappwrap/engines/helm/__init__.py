"""The Helm engine, for Helm 3 and 4. What it deploys is an ordinary release."""

from kappwrap.engines.helm.engine import HelmEngine

__all__ = ["HelmEngine"]
