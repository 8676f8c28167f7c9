"""The binaries that Slipway knows, and where each is published."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Product:
    """A family of binaries that are released together. Patterns take {name}, {version}, {arch} and {machine}."""

    name: str
    site: str
    download: str  # under the site
    checksums: str  # beside the download
    mirrored_under: tuple[str, ...]  # what a mirror may put between its URL and `download`
    image_tags: tuple[str, ...]
    image_folder: str

    @property
    def packed(self) -> bool:
        return self.download.endswith(".tar.gz")


@dataclass(frozen=True)
class Binary:
    product: Product
    conda_package: str
    image: str


KUBERNETES = Product(
    name="kubernetes",
    site="https://dl.k8s.io/release",
    download="v{version}/bin/linux/{arch}/{name}",
    checksums="{name}.sha256",
    mirrored_under=("release/", "", "dl.k8s.io/release/", "dl.k8s.io/"),
    image_tags=("v{version}",),
    image_folder="/usr/local/bin",
)
ETCD = Product(
    name="etcd",
    site="https://github.com/etcd-io/etcd/releases/download",
    download="v{version}/etcd-v{version}-linux-{arch}.tar.gz",
    checksums="SHA256SUMS",
    mirrored_under=("etcd-io/etcd/releases/download/", "", "github.com/etcd-io/etcd/releases/download/", "etcd/"),
    image_tags=("{version}-0", "v{version}"),  # Kubernetes' build, then etcd's own
    image_folder="/usr/local/bin",
)
OPENSHIFT = Product(
    name="openshift",
    site="https://mirror.openshift.com/pub/openshift-v4",
    download="{machine}/clients/ocp/{version}/openshift-client-linux-{version}.tar.gz",
    checksums="sha256sum.txt",
    mirrored_under=("pub/openshift-v4/", "", "mirror.openshift.com/pub/openshift-v4/", "openshift-v4/"),
    image_tags=("{version}",),
    image_folder="/usr/bin",
)

BINARIES = {
    "kube-apiserver": Binary(KUBERNETES, "kubernetes-server", "kube-apiserver"),
    "kube-controller-manager": Binary(KUBERNETES, "kubernetes-server", "kube-controller-manager"),
    "kube-scheduler": Binary(KUBERNETES, "kubernetes-server", "kube-scheduler"),
    "kube-proxy": Binary(KUBERNETES, "kubernetes-node", "kube-proxy"),
    "kubelet": Binary(KUBERNETES, "kubernetes-node", "kubelet"),
    "kubeadm": Binary(KUBERNETES, "kubernetes-node", "kubeadm"),
    "kubectl": Binary(KUBERNETES, "kubernetes-client", "kubectl"),
    "etcd": Binary(ETCD, "etcd", "etcd"),
    "etcdctl": Binary(ETCD, "etcd", "etcd"),
    "etcdutl": Binary(ETCD, "etcd", "etcd"),
    "oc": Binary(OPENSHIFT, "openshift-cli", "origin-cli"),
}


def conda_package(name: str) -> str:
    """Any other client is taken to be in the package of its own name."""
    return BINARIES[name].conda_package if name in BINARIES else name


def packed_with(name: str) -> set[str]:
    """The binaries that come in one package or archive with this one, itself included."""
    return {name} | {other for other in BINARIES if conda_package(other) == conda_package(name)}


def image_name(name: str) -> str:
    return BINARIES[name].image if name in BINARIES else name


def image_tags(name: str, version: str | None) -> list[str]:
    """The tags that may stand for a version, upstream's first."""
    if not version:
        return ["latest"]
    patterns = [*(BINARIES[name].product.image_tags if name in BINARIES else ()), "v{version}", "{version}"]
    return [pattern.format(version=version.replace("+", "_")) for pattern in dict.fromkeys(patterns)]
