"""The kapp engine. Its apps are named as kapp-controller names them."""

from kappwrap.engines.kapp.engine import KappEngine

__all__ = ["KappEngine"]
