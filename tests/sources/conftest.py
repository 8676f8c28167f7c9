import os

import pytest
from pulumi_slipway.binaries.sources import web

from tests.support.mirror import Mirror


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIPWAY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def operator(cache, tmp_path, monkeypatch):
    """The home folder of an operator with an empty cache, no logins and no proxy."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("XDG_", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    # Loading the machine's whole CA store for each connection would take most of these tests' time.
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.setattr(web, "PAUSES", (0, 0))
    return tmp_path


@pytest.fixture
def mirror(operator):
    with Mirror(operator / "mirror") as server:
        yield server
