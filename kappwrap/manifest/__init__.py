"""Kubernetes objects as plain values: reading, writing, ordering, placing and masking them."""
