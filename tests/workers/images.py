"""Images and programs for workers on guests, made of real binaries, since the bed reaches no registry."""

import base64
import subprocess
import tarfile
from io import BytesIO

from pulumi_slipway.binaries.sources import Wanted, locate

from tests.support import registry
from tests.support.mirror import symlink
from tests.vm.bed.image import IMAGE

PAUSE, COREDNS, BUSYBOX = (f"images.example.com/{name}:1" for name in ("pause", "coredns", "busybox"))
# The newest on conda-forge.
_COREDNS, _CNI_PLUGINS = "1.8.4", "1.3.0"
_APPLETS = ("sh", "sleep", "httpd", "wget", "cat", "echo", "hostname", "mkdir")


def conda(name, version):
    return locate(Wanted(name, version, "amd64", "conda-forge"), lambda _: None).file


def warm_cache():
    conda("coredns", _COREDNS)
    conda("bridge", _CNI_PLUGINS)


def _from_the_guests_disk(command, folder):
    subprocess.run(["debugfs", "-R", command, IMAGE / "disk"], cwd=folder, capture_output=True, check=True)


def busybox(folder, *entrypoint):
    _from_the_guests_disk("dump /usr/bin/busybox busybox", folder)
    layer = {"bin/busybox": folder / "busybox"} | {f"bin/{name}": symlink("busybox") for name in _APPLETS}
    return registry.image(layer, config={"Entrypoint": list(entrypoint), "Env": ["PATH=/bin"]})


def archive(folder):
    coredns = registry.image(
        {"coredns": conda("coredns", _COREDNS)}, compression="", config={"Entrypoint": ["/coredns"]}
    )
    pause = busybox(folder, "/bin/sleep", "2147483647")
    registry.save(folder / "images.tar", {PAUSE: pause, COREDNS: coredns, BUSYBOX: busybox(folder)})
    return str(folder / "images.tar")


def runtime_folder(folder):
    """A source with Debian's containerd and runc."""
    _from_the_guests_disk("rdump /srv/packages .", folder)
    for name in ("containerd", "runc"):
        subprocess.run(["dpkg-deb", "-x", next(folder.glob(f"packages/{name}_*.deb")), folder / "runtime"], check=True)
    (folder / "runtime/runc").symlink_to("usr/sbin/runc")
    return str(folder / "runtime")


def kube_proxy(guest, version):
    """With the guest's own iptables, and its libraries."""
    tools = "/usr/sbin/xtables-legacy-multi /usr/lib/x86_64-linux-gnu/xtables"
    libraries = "$(ldd /usr/sbin/xtables-legacy-multi | grep -o '/[^ ]*') /lib/*/libm.so.6"
    packed = base64.b64decode(guest.run(f"tar -ch --hard-dereference {tools} {libraries} | base64").stdout)
    with tarfile.open(fileobj=BytesIO(packed)) as files:
        layer = {member.name: files.extractfile(member).read() for member in files if member.isreg()}
    for name in ("iptables", "iptables-save", "iptables-restore"):
        layer[f"usr/sbin/{name}"] = symlink("xtables-legacy-multi")
    layer["usr/local/bin/kube-proxy"] = conda("kube-proxy", version)
    return registry.image(layer, compression="", config={"Env": ["PATH=/usr/sbin"]})
