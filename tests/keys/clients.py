"""The three real clients, asked whether a kubeconfig gets them an answer."""

import base64
import os
import platform
import ssl
import subprocess
from functools import cache

import httpx
import yaml
from pulumi_slipway.binaries.sources import Wanted, verified

from tests.support.stack import KUBERNETES

STRICT, PARTIAL = ssl.VERIFY_X509_STRICT, ssl.VERIFY_X509_PARTIAL_CHAIN
PYTHONS = {"Python": 0, "Python 3.13": STRICT | PARTIAL, "strict OpenSSL": STRICT}


@cache
def _kubectl():
    arch = "amd64" if platform.machine() == "x86_64" else "arm64"
    return verified(Wanted("kubectl", KUBERNETES, arch, "conda-forge"), print).file


def turned_away(kubeconfig, folder):
    """The names of the clients that fail."""
    document = yaml.safe_load(kubeconfig)
    fields = document["clusters"][0]["cluster"] | document["users"][0]["user"]
    ca, cert, key = (folder / name for name in ("certificate-authority", "client-certificate", "client-key"))
    for file in (ca, cert, key):
        file.write_bytes(base64.b64decode(fields[f"{file.name}-data"]))
    (folder / "config").write_text(kubeconfig)
    url = f"{fields['server']}/api"

    def runs(*command):
        direct = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        return subprocess.run(command, env=direct, capture_output=True, timeout=120).returncode == 0

    def python(flags):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= flags
        context.load_verify_locations(ca)
        context.load_cert_chain(cert, key)
        try:
            return httpx.get(url, verify=context, trust_env=False, timeout=60).status_code == 200
        except httpx.TransportError:
            return False

    works = {
        "kubectl and Kubernetes": runs(_kubectl(), "--kubeconfig", folder / "config", "get", "--raw", "/api"),
        "curl": runs("curl", "--fail", "--cacert", ca, "--cert", cert, "--key", key, url),
        **{name: python(flags) for name, flags in PYTHONS.items()},
    }
    return {name for name, ok in works.items() if not ok}
