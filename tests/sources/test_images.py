"""Layers and archives. Registries add only transport, and have their own tests."""

import pytest

from tests.sources.asking import elf, get, refusal
from tests.support.mirror import FOLDER, hardlink, symlink
from tests.support.registry import image, index, save

OC = "usr/bin/oc"
FOUND = {
    "replaced": [{OC: b"old"}, {f"./{OC}": b"oc"}],
    "under other layers": [{OC: b"oc"}, {"usr": FOLDER, "usr/bin": FOLDER, "usr/bin/.wh.ocx": b""}],
    "deleted, then added": [{OC: b"old"}, {"usr/bin/.wh.oc": b""}, {OC: b"oc"}],
    "in an opaque folder's own layer": [{OC: b"old"}, {OC: b"oc", "usr/bin/.wh..wh..opq": b""}],
    "relative link": [{"opt/oc": b"oc"}, {OC: symlink("../../opt/oc")}],
    "link to a later layer": [{"opt/oc": b"old", OC: symlink("/opt/oc")}, {"opt/oc": b"oc"}],
    "linked folder": [{"opt/oc": b"oc", "usr/bin": symlink("../opt")}],
    "parent of a link": [{"a": symlink("b/c"), "b/c": FOLDER, "b/oc": b"oc", "oc": b"no", OC: symlink("/a/../oc")}],
    "hard link": [{"usr/bin/kubectl": b"oc", OC: hardlink("usr/bin/kubectl")}],
    "hard link to a replaced file": [{"x": b"oc", OC: hardlink("x")}, {"x": b"new"}],
    "hard link to a deleted file": [{"x": b"oc"}, {OC: hardlink("./x")}, {".wh.x": b""}],
    "link above the root": [{"etc/passwd": b"oc", OC: symlink("../../../../../../etc/passwd")}],
    "name above the root": [{f"../../{OC}": b"oc"}],
}
HIDDEN = {
    "whiteout": [{OC: b"oc"}, {"usr/bin/.wh.oc": b""}],
    "whiteout of a folder": [{OC: b"oc"}, {".wh.usr": b""}, {"usr": FOLDER}],
    "opaque folder": [{OC: b"oc"}, {"usr/.wh..wh..opq": b""}],
    "file over its folder": [{OC: b"oc"}, {"usr/bin": b"file"}, {"usr/bin": FOLDER}],
    "folder over it": [{OC: b"oc"}, {OC: FOLDER}],
    "folder over a link": [{"opt/oc": b"oc", "usr/bin": symlink("/opt")}, {"usr/bin": FOLDER}],
    "link to this machine": [{OC: symlink("/etc/passwd")}],
    "hard link to this machine": [{OC: hardlink("../../../../etc/passwd")}],
}


@pytest.fixture
def file(operator):
    return operator / "images.tar"


@pytest.mark.parametrize("case", FOUND)
def test_the_file_is_the_one_a_container_would_see(file, case):
    assert get(save(file, {"cli": image(*FOUND[case])}), "oc", None, path=f"/{OC}") == b"oc"


@pytest.mark.parametrize("case", HIDDEN)
def test_a_file_that_a_container_would_not_see_is_absent(file, case):
    assert f"no file at /{OC}" in refusal(save(file, {"cli": image(*HIDDEN[case])}), "oc", None, path=f"/{OC}")


def test_a_circle_of_links_ends(file):
    assert "circle" in refusal(save(file, {"cli": image({OC: symlink("a"), "usr/bin/a": symlink("oc")})}), "oc")


@pytest.mark.parametrize("compression", ["gzip", "zstd", ""])
def test_compressions(file, compression):
    assert get(save(file, {"cli": image({OC: b"oc"}, {}, compression=compression)}), "oc") == b"oc"


@pytest.mark.parametrize("config", [{"Env": ["PATH=/bin:/opt/tool"]}, {"Entrypoint": ["/opt/tool/helm", "version"]}])
def test_without_a_path_the_image_says_where_to_look(file, config):
    assert get(save(file, {"tools": image({"opt/tool/helm": b"helm"}, config=config)}), "helm", None) == b"helm"


def test_several_images_are_told_apart_by_name_tag_and_content(file):
    source = save(
        file,
        {
            "registry.k8s.io/kube-scheduler:v1.33.4": image({"usr/local/bin/kube-scheduler": b"old"}),
            "registry.k8s.io/kube-scheduler:v1.34.3": image({"usr/local/bin/kube-scheduler": b"new"}),
            "registry.k8s.io/etcd:3.6.5-0": image({"usr/local/bin/etcdctl": b"etcdctl"}),
            "example.com/cli:4.20": image({OC: b"oc"}),
        },
    )
    assert get(source, "kube-scheduler") == b"new"
    assert get(source, "kube-scheduler", "1.33.4") == b"old"
    assert get(source, "etcdctl", "3.6.5") == b"etcdctl"
    assert get(source, "oc", None) == b"oc"
    assert "holds only registry.k8s.io/etcd:3.6.5-0" in refusal(source, "etcd", "3.5.16")
    assert "several of its images" in refusal(source, "kube-scheduler", None)
    assert "none of its images" in refusal(source, "helm", None)


def test_architectures(file):
    source = save(file, {"cli": index(*(image({OC: elf(arch)}, arch=arch) for arch in ("arm64", "amd64")))})
    assert [get(source, "oc", arch=arch) for arch in ("amd64", "arm64")] == [elf("amd64"), elf("arm64")]
    save(file, {"cli": image({OC: b"script"}, arch="s390x")})
    assert "built for linux/s390x, not linux/amd64" in refusal(source, "oc")


def test_a_replaced_archive_is_read_again(file):
    assert get(save(file, {"cli": image({OC: b"one"})}), "oc") == b"one"
    assert get(save(file, {"cli": image({OC: b"two", "more": bytes(20_000)}, compression="")}), "oc") == b"two"


def test_bad_archives(file):
    source = f"oci-archive:{file}"
    assert "no such file" in refusal(source, "oc")
    save(file, {"cli": image({OC: b"genuine"}, compression="")})
    whole = file.read_bytes()
    for content, finding in [
        (whole.replace(b"genuine", b"altered"), "does not match that digest"),
        (whole.replace(b'"manifests"', b'"manifesto"'), "not a container image"),
        (whole[:5000], "is damaged"),
        (b"words", "not a tar archive"),
        (image({"manifest.json": b"[]"}).children[1].data, "skopeo copy"),
    ]:
        file.write_bytes(content)
        assert finding in refusal(source, "oc")
