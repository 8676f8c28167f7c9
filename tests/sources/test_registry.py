import base64
import json
import os
import shutil

import pytest
from pulumi_slipway.binaries.sources import Wanted, verified, web
from pulumi_slipway.binaries.sources.oci.logins import find_login
from pulumi_slipway.binaries.sources.oci.registry import candidates

from tests.sources.asking import elf, get, refusal
from tests.support.registry import LOGIN, REFRESH_TOKEN, Registry, image, index

pytestmark = [pytest.mark.servers, pytest.mark.usefixtures("operator")]
CLI = image({"usr/bin/oc": b"oc"})


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as server:
        yield server


@pytest.fixture(scope="module", params=["token", "basic"])
def guarded(request, tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry"), request.param) as server:
        server.source = server.push("team/cli:4.20", CLI)
        yield server


def write(file, config):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(config))


def auth(login):
    return {"auth": base64.b64encode(login.encode()).decode()}


def test_a_prefix_stands_for_upstreams_images(registry):
    servers = (image({"usr/local/bin/kube-apiserver": elf(arch)}, arch=arch) for arch in ("amd64", "arm64"))
    registry.push("k8s/kube-apiserver:v1.34.3", index(*servers))
    registry.push("k8s/etcd:3.6.5-0", image({"usr/local/bin/etcdutl": b"kubeadm's"}))
    registry.push("etcd:v3.6.5", image({"usr/local/bin/etcdutl": b"etcd's"}))
    prefix = f"oci://{registry.host}/k8s"
    assert get(prefix, "kube-apiserver", arch="arm64") == elf("arm64")
    assert get(prefix, "kube-apiserver") == elf("amd64")
    assert get(prefix, "etcdutl", "3.6.5") == b"kubeadm's"
    assert get(f"oci://{registry.host}", "etcdutl", "3.6.5") == b"etcd's"
    assert get(f"oci://{registry.host}/etcd", "etcdutl", "3.6.5") == b"etcd's"
    assert "The nearest tags there are v1.34.3." in refusal(prefix, "kube-apiserver", "1.34.99")
    assert "built for linux/amd64, not linux/arm64" in refusal(prefix, "etcdutl", "3.6.5", "arm64")


def test_a_tag_is_remembered_until_its_folder_is_deleted(registry, cache):
    source = registry.push("moving:tag", image({"bin/a": b"old a", "bin/b": b"old b"}))
    assert get(source, "a", None) == b"old a"
    moved = image({"bin/a": b"new a"})
    registry.push("moving:tag", moved)
    assert [get(source, name, None, how=verified) for name in "ab"] == [b"old a", b"old b"]
    assert get(f"{source}@{moved.digest}", "a", None) == b"new a"
    for folder in cache.glob("binaries/oci-*"):
        shutil.rmtree(folder)
    assert get(source, "a", None) == b"new a"


def test_a_warm_cache_needs_no_registry(operator):
    with Registry(operator / "registry") as registry:
        source = registry.push("cli:1", image({"bin/a": b"a", "bin/b": b"b"}))
        get(source, "a", None, path="/bin/a")
    assert [get(source, name, None, path=f"/bin/{name}", how=verified) for name in "ab"] == [b"a", b"b"]


def test_layers_below_the_file_are_not_fetched(registry):
    top = image({"base": b"large"}, {"usr/bin/oc": b"on top"})
    source = registry.push("lazy:1", top)
    registry.stored(top.children[1]).unlink()
    assert get(source, "oc", None) == b"on top"


def test_altered_content_is_refused(registry):
    top = image({"usr/bin/oc": b"genuine"}, compression="")
    source = registry.push("altered:1", top)
    layer = registry.stored(top.children[1])
    layer.write_bytes(layer.read_bytes().replace(b"genuine", b"altered"))
    assert "is published for it" in refusal(source, "oc", None)
    registry.stored(top).write_bytes(top.data + b" ")
    assert "does not match that digest" in refusal(f"{source}@{top.digest}", "oc", None)


def test_only_loopback_may_do_without_tls(registry, operator, monkeypatch):
    source = registry.push("plain:1", CLI)
    monkeypatch.setattr(web, "is_loopback", lambda _: False)
    assert "does not speak TLS" in refusal(source, "oc", None)
    with Registry(operator / "secure", tls=True) as secure:
        source = secure.push("cli:1", CLI)
        assert "SSL_CERT_FILE" in refusal(source, "oc", None)
        monkeypatch.setenv("SSL_CERT_FILE", str(secure.identity.cert_file))
        assert get(source, "oc", None) == b"oc"


def test_a_saved_login_is_needed_used_and_never_shown(guarded, operator):
    assert f"(no saved login was found), run `docker login {guarded.host}`" in refusal(guarded.source, "oc", None)
    write(operator / ".docker/config.json", {"auths": {guarded.host: auth("operator:wrong-sesame")}})
    message = refusal(guarded.source, "oc", None)
    assert f"the one from {operator}/.docker/config.json was tried" in message
    assert "sesame" not in message
    guarded.write_login(operator / ".docker")
    assert get(guarded.source, "oc", None) == b"oc"


def test_a_credential_helper(guarded, operator, monkeypatch):
    write(operator / ".docker/config.json", {"auths": {guarded.host: {}}, "credsStore": "vault"})
    assert "docker-credential-vault is missing or failed" in refusal(guarded.source, "oc", None)
    answer = json.dumps(dict(zip(("Username", "Secret"), LOGIN.split(":"), strict=True)))
    helper = operator / "docker-credential-vault"
    helper.write_text(f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get {guarded.host}' ] && echo '{answer}'\n")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(operator), prepend=os.pathsep)
    assert get(guarded.source, "oc", None) == b"oc"


@pytest.mark.parametrize("guarded", ["token"], indirect=True)
def test_anonymous_and_refresh_tokens(guarded, operator):
    write(operator / ".docker/config.json", {"credsStore": "uninstalled"})
    assert get(guarded.push("public/cli:1", CLI), "oc", None) == b"oc"
    write(operator / ".docker/config.json", {"auths": {guarded.host: {"identitytoken": REFRESH_TOKEN}}})
    assert get(guarded.source, "oc", None) == b"oc"


def test_the_first_file_and_the_narrowest_entry_give_the_login(operator):
    docker = {"https://index.docker.io/v1/": auth("hub:x"), "example.com": auth("docker:x")}
    write(operator / ".docker/config.json", {"auths": docker})
    podman = {"example.com/team": auth("team:x"), "example.com/team/cli": auth("cli:x:y")}
    write(operator / ".config/containers/auth.json", {"auths": podman})
    assert find_login("example.com", "team/cli").secret == "x:y"
    assert find_login("example.com", "team/client").user == "team"
    assert find_login("example.com", "teams/cli").user == "docker"
    assert find_login("docker.io", "library/busybox").user == "hub"
    assert find_login("example.com.au", "team/cli") is None


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("oci://docker.io/busybox:1", ("docker.io", {"library/busybox": ["1"]})),
        ("oci://[::1]:5000/a/b:c@sha256:0f", ("[::1]:5000", {"a/b": ["sha256:0f"]})),
        ("oci://registry.k8s.io/", ("registry.k8s.io", {"kubectl": ["v1.34.3", "1.34.3"]})),
    ],
)
def test_references(source, expected):
    assert candidates(Wanted("kubectl", "1.34.3", "amd64", source)) == expected


def test_a_login_in_a_reference_is_refused_and_not_shown(registry):
    message = refusal(f"oci://ops:sesame@{registry.host}/cli:1")
    assert "not an image reference" in message
    assert "sesame" not in message
