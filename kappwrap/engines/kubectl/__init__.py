"""The kubectl engine: server-side apply, with an inventory of its own for pruning."""

from kappwrap.engines.kubectl.engine import KubectlEngine

__all__ = ["KubectlEngine"]
