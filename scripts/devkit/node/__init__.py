"""The simulated node. No container runs: it reports what a kubelet would for the behaviour that an image names."""

import time

NAME = "sandbox"


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
