"""Real third-party apps, each under an account that has only the generated rules."""

import pytest

from tests.support import wait_until
from tests.support.checks import grant, names, pod_uids

SCOPED = ("--service-account", "deployer")
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.10"}]}}
NO_WEBHOOK = ["--set", "controller.admissionWebhooks.enabled=false,controller.service.type=ClusterIP"]


def source_of(name, corpus, ns):
    return {
        "podinfo": [
            "--chart",
            corpus / "podinfo/charts/podinfo",
            "--values",
            corpus / "podinfo/charts/podinfo/values-prod.yaml",
        ],
        "podinfo-kustomized": ["-k", corpus / "podinfo/kustomize"],
        "microservices": ["-f", corpus / "microservices-demo/release/kubernetes-manifests.yaml"],
        # Its cluster-wide objects get names of this test's own.
        "ingress": [
            "--chart",
            corpus / "ingress-nginx/charts/ingress-nginx",
            *NO_WEBHOOK,
            "--set",
            f"fullnameOverride={ns},controller.ingressClassResource.name={ns}",
        ],
    }[name]


def deploy(app, cluster, source, *flags):
    run = app.start("deploy", source, *flags)
    if "microservices" in str(source):
        wait_until(lambda: "frontend-external" in names(cluster, app.namespace, "Service"), "the load balancer")
        cluster.api.patch_status("v1", "Service", "frontend-external", app.namespace, ADDRESS)
    return run.wait(expect=0)


@pytest.mark.parametrize("name", ["podinfo", "podinfo-kustomized", "microservices", "ingress"])
def test_a_real_app(name, app, cluster, ns, corpus):
    source = source_of(name, corpus, ns)
    grant(cluster, app.run("rbac", source, *SCOPED).app["objects"])

    deployed = deploy(app, cluster, source, *SCOPED).app

    assert app.plan(source, *SCOPED, "--exit-code").app["changes"] == []
    seen = app.inspect(*SCOPED).app
    assert seen["drift"] == [] and seen["health"]["total"] == len(deployed["changes"])
    app.delete(*SCOPED)
    assert names(cluster, ns, "Service") == names(cluster, ns, "Deployment", "apps/v1") == set()


@pytest.mark.slow
@pytest.mark.engines("kapp", "kubectl")
def test_kube_prometheus(app, own_cluster, corpus):
    there, flags = app.but(namespace="default"), ("--kubeconfig", own_cluster.caller_kubeconfig, *SCOPED)
    source = corpus / "kube-prometheus/manifests"
    grant(own_cluster, there.run("rbac", source, *flags).app["objects"])

    assert there.deploy(source, *flags).app["health"]["ready"] == 130

    assert there.plan(source, *flags, "--exit-code").app["changes"] == []
    there.inspect(*flags, "--exit-code")
    there.delete(*flags, "--allow-data-loss")
    assert own_cluster.api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition") == []


def test_a_crashing_podinfo_fails(app, corpus):
    [blocker] = app.deploy(
        corpus / "podinfo/charts/podinfo", "--set", "image.tag=crash", "--fail-after", "1s", expect=1
    ).app["blockers"]
    assert (blocker["reason"], blocker["container"]) == ("CrashLoopBackOff", "podinfo")


@pytest.mark.slow
@pytest.mark.engines("helm")
@pytest.mark.parametrize("name", ["podinfo", "microservices"])
def test_all_six_moves(name, app, cluster, ns, corpus):
    source = source_of(name, corpus, ns)
    deploy(app, cluster, source)
    pods = pod_uids(cluster, ns)
    for engine in ("kapp", "kubectl", "helm", "kubectl", "kapp", "helm"):
        assert app.run("migrate", "--to", engine).app["engine"] == engine
        assert pod_uids(cluster, ns) >= pods  # podinfo's autoscaler may add one
    assert app.plan(source).app["changes"] == []
