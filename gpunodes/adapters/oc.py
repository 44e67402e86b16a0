"""What only `oc` does."""

import shutil
from pathlib import Path

from gpunodes.core.errors import BadInput
from gpunodes.core.text import one_line

_INSPECT_SECONDS = 900


def require_oc() -> None:
    if not shutil.which("oc"):
        raise BadInput("gather needs oc, which is not on PATH. Every other command works without it.")


def inspect(targets: list[str], destination: Path, kubeconfig: str | None, context: str) -> str:
    """Runs `oc adm inspect`. Returns its complaint, if any: it collects what it can and fails over the rest."""
    import openshift_client as oc

    # The package takes a server, a token and a TLS switch from its own variables; oc must use ours.
    for reset in (
        oc.set_default_api_server,
        oc.set_default_token,
        oc.set_default_kubeconfig_path,
        oc.set_default_project,
    ):
        reset(None)
    oc.set_default_skip_tls_verify(False)
    oc.set_default_oc_path("oc")
    flags = {
        "--kubeconfig": kubeconfig,
        "--context": context,
        "--dest-dir": destination,
        "--since": "24h",
        "--request-timeout": "60s",
    }
    with oc.timeout(_INSPECT_SECONDS):
        arguments = ["inspect", *(f"{flag}={value}" for flag, value in flags.items() if value), "--", *targets]
        result = oc.invoke("adm", arguments, no_namespace=True, auto_raise=False)
    return one_line(result.err()) if result.status() else ""
