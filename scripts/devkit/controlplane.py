"""The command lines of a sandbox's processes, which run in its folder, and the objects that it starts with."""

import sys

from devkit.api import Object
from devkit.toolchain import tool

PROVISIONER = "sandbox.kappwrap.dev/simulated"


def command(component: str, ports: dict[str, int]) -> list[str]:
    if component == "node":
        return [sys.executable, "-m", "devkit.node"]
    etcd, peer = (f"http://127.0.0.1:{ports[name]}" for name in ("etcd", "peer"))
    client = f"""--kubeconfig={component}.kubeconfig --leader-elect=false --secure-port=0
        --kube-api-qps=1000 --kube-api-burst=2000"""
    flags = {
        "etcd": f"""--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=error --quota-backend-bytes=8000000000
            --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}
            --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} --snapshot-count=5000""",
        # With this etcd, a cached watch that names no resourceVersion fails: hence no watch cache.
        "kube-apiserver": f"""--etcd-servers={etcd} --watch-cache=false
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={ports["api"]}
            --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
            --authorization-mode=RBAC --token-auth-file=tokens.csv
            --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
            --service-account-issuer=https://kubernetes.default.svc
            --audit-policy-file=audit-policy.json --audit-log-path=audit.log --audit-log-maxsize=100000
            --service-cluster-ip-range=10.96.0.0/16 --endpoint-reconciler-type=none --allow-privileged
            --disable-admission-plugins=TaintNodesByCondition --kubelet-preferred-address-types=InternalIP
            --enable-priority-and-fairness=false --profiling=false""",
        "kube-controller-manager": f"""{client} --controllers=*,-node-lifecycle-controller
            --service-account-private-key-file=accounts.key --root-ca-file=ca.crt
            --flex-volume-plugin-dir=flexvolume --concurrent-namespace-syncs=3""",
        "kube-scheduler": client,
    }
    return [str(tool(component)), *flags[component].split()]


def initial_objects() -> list[Object]:
    return [
        _storage_class("standard", "Immediate", default=True),
        _storage_class("late", "WaitForFirstConsumer", default=False),
        *_loopback_only(),
    ]


def _storage_class(name: str, binding: str, default: bool) -> Object:
    annotations = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": PROVISIONER,
        "volumeBindingMode": binding,
        "allowVolumeExpansion": True,
    }


def _loopback_only() -> list[Object]:
    """Policies that refuse whatever would make the API server call an address off this machine."""
    local = "has({0}.url) && {0}.url.startsWith('https://127.0.0.1:')".format
    rules = {
        "webhooks": (
            "admissionregistration.k8s.io",
            ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"],
            f"!has(object.webhooks) || object.webhooks.all(hook, {local('hook.clientConfig')})",
        ),
        "apiservices": ("apiregistration.k8s.io", ["apiservices"], "!has(object.spec.service)"),
        "conversions": (
            "apiextensions.k8s.io",
            ["customresourcedefinitions"],
            f"!has(object.spec.conversion.webhook) || {local('object.spec.conversion.webhook.clientConfig')}",
        ),
    }
    objects = []
    for suffix, (group, resources, expression) in rules.items():
        name = f"sandbox-loopback-{suffix}"
        head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
        match = {"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}
        check = {"expression": expression, "message": "the sandbox may call only a url on 127.0.0.1"}
        policy = {"matchConstraints": {"resourceRules": [match]}, "validations": [check]}
        binding = {"policyName": name, "validationActions": ["Deny"]}
        objects.append({**head, "kind": "ValidatingAdmissionPolicy", "spec": policy})
        objects.append({**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    return objects
