"""Ports on 127.0.0.1 for servers that must be told which one to take."""

import random
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

_OUTGOING = Path("/proc/sys/net/ipv4/ip_local_port_range")


def free_ports(count: int) -> list[int]:
    """Different ports that are free now. Another program can still take one before its server does."""
    ports: list[int] = []
    with ExitStack() as held:  # held until all are found, so that none is drawn twice
        while len(ports) < count:
            port = random.SystemRandom().choice(_candidates())
            with suppress(OSError):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
                ports.append(port)
    return ports


def _candidates() -> range:
    """Where it can, below what the kernel hands out, so that no connection takes a port while its server is down."""
    with suppress(OSError):
        lowest = int(_OUTGOING.read_text().split()[0])
        if lowest > 11000:
            return range(10000, lowest)
    return range(10000, 32768)
