"""Reaching a cluster: kubeconfigs, tokens, and an API client that talks through `kubectl proxy`."""
