"""Which of the controller manager's controllers a value of `controllers` runs."""

from .flag_values import Values, dropped, items, kept

# The controllers that are off under `*`, and that `kubeadm join` and the expiry of its tokens need.
ADDED = ("bootstrapsigner", "tokencleaner")
# The controllers without which our workers don't join, or the cluster's DNS does not run on them.
FOR_WORKERS = (
    "certificatesigningrequest-approving-controller",
    "certificatesigningrequest-signing-controller",
    "deployment-controller",
    "endpointslice-controller",
    "node-lifecycle-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
)
RANGES = "node-ipam-controller"
_OFF_BY_DEFAULT = ("bootstrap-signer-controller", "token-cleaner-controller", "selinux-warning-controller")
_OLD_NAMES = {
    "bootstrapsigner": "bootstrap-signer-controller",
    "csrapproving": "certificatesigningrequest-approving-controller",
    "csrsigning": "certificatesigningrequest-signing-controller",
    "deployment": "deployment-controller",
    "endpointslice": "endpointslice-controller",
    "nodeipam": RANGES,
    "nodelifecycle": "node-lifecycle-controller",
    "replicaset": "replicaset-controller",
    "root-ca-cert-publisher": "root-ca-certificate-publisher-controller",
    "serviceaccount": "serviceaccount-controller",
    "tokencleaner": "token-cleaner-controller",
}


def _full(name: str) -> str:
    return _OLD_NAMES.get(name, name)


def is_exact(values: Values) -> bool:
    """Whether the list names all that is to run. One that only adds to the usual set, or takes from it, does not."""
    names = kept(items(values))
    return "*" not in names and any(_full(name) not in _OFF_BY_DEFAULT for name in names)


def missing_defaults(values: Values) -> list[str]:
    """What Slipway adds to the operator's list."""
    if is_exact(values):
        return []
    entries = items(values)
    named = {_full(name) for name in (*kept(entries), *dropped(entries))}
    return [name for name in ("*", *ADDED) if _full(name) not in named]


def runs(values: Values, controller: str) -> bool:
    """Whether a controller that is on by default runs under this value. The first entry that names it decides."""
    for entry in items(values):
        if _full(entry.removeprefix("-")) == controller:
            return not entry.startswith("-")
    return not is_exact(values)
