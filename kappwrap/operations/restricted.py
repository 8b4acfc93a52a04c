"""`--restricted`: what an app description that the caller does not trust may not ask for.

Paths are confined, and references refused, where the sources are read.
"""

import re

from kappwrap.errors import BadInput
from kappwrap.spec.stack import Entry

_LOCAL_REPOSITORY = re.compile(r"(?!https?://|oci://)")


def check_restricted(entry: Entry, home: str) -> None:
    app, cluster = entry.app, entry.cluster
    is_remote = bool(app.chart and not app.repo and "://" in app.chart)
    refused = {
        f"a home namespace other than {home}": {app.namespace, cluster.namespace or home} != {home},
        "an app with neither a service account nor a kubeconfig Secret": not (
            app.service_account or app.kubeconfig_secret or cluster.kubeconfig_secret
        ),
        "transforms": app.transforms,
        "secrets providers": app.secrets,
        "a choice of context": cluster.context,
        "a chart address that is not http, https or oci": (app.repo or is_remote)
        and _LOCAL_REPOSITORY.match(app.repo or app.chart or ""),
    }
    if found := [what for what, holds in refused.items() if holds]:
        raise BadInput(f"--restricted refuses {'; '.join(found)}", hint=f"correct the description of {app.name}")
