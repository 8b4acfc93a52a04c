import base64
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support import chart, manifest


@pytest.fixture
def pod_credentials(cluster, tmp_path):
    """The variables and files that a pod of a service account has, and no kubeconfig."""

    def mount(account, namespace):
        folder = tmp_path / "serviceaccount"
        folder.mkdir(exist_ok=True)
        authority = yaml.safe_load(cluster.kubeconfig_text())["clusters"][0]["cluster"]["certificate-authority-data"]
        (folder / "ca.crt").write_bytes(base64.b64decode(authority))
        (folder / "token").write_text(cluster.api.token(account, namespace))
        (folder / "namespace").write_text(namespace)
        return {
            "KUBECONFIG": None,
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": urlsplit(cluster.server).port,
            "KAPPWRAP_POD_CREDENTIALS": folder,
        }

    return mount


@pytest.fixture
def bare_deploy(cluster, tmp_path):
    """Deploys objects as an app's engine would by itself, with its usual flags, and waits for them."""

    def deploy(app, objects):
        if app.engine.name == "kapp":
            flags = ("-y", "--wait-check-interval=200ms")
            cluster.kapp("deploy", "-a", app.name, "-n", app.namespace, "-f", "-", *flags, input=manifest(objects))
        else:
            source = chart(tmp_path / "bare", objects)
            cluster.helm("upgrade", "-i", app.name, source, "-n", app.namespace, "--wait", major=int(app.engine.id[-1]))

    return deploy
