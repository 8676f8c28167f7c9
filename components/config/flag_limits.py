"""The values of flags that would break a cluster while its services still start, each with what to do instead.

A run refuses to bring one in, but leaves alone a cluster that has it already: see lifecycle/flag_changes.py.
No message quotes a value, since it may be a secret. Flags that a program rejects at its start are left to the rollback.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from . import controllers
from .draft import PREFIX
from .flag_setup import KUBELET_CONFIG, Setup, Trait
from .flag_values import Values, is_false, is_true, items, last, number, pairs, seconds

Test = Callable[[Values, Setup], bool]

# etcd's own default. Kubernetes stores objects of up to this size.
_REQUEST_BYTES = 1536 * 1024
_KUBELET_LEASE_SECONDS = 10


@dataclass(frozen=True)
class Limit:
    flag: str
    broken_by: Test
    problem: str
    # The limit applies only to a cluster with this trait.
    needs: Trait | None = None
    # Tells apart the limits on one flag. It is stored in the hosts' record, so it never changes.
    case: str = ""


def _set(values: Values, setup: Setup) -> bool:
    return bool(last(values))


def _null(values: Values, setup: Setup) -> bool:
    return values is None


def _true(values: Values, setup: Setup) -> bool:
    return is_true(last(values))


def _false(values: Values, setup: Setup) -> bool:
    return is_false(last(values))


def _off(values: Values, setup: Setup) -> bool:
    """Whether a flag that only Slipway's default turns on is off: null or false."""
    return values is None or is_false(last(values))


def _lists(entry: str) -> Test:
    return lambda values, _: entry in items(values)


def _other_than(*allowed: str) -> Test:
    return lambda values, _: values is not None and last(values) not in allowed


def _at_most_seconds(limit: float) -> Test:
    return lambda values, _: (span := seconds(last(values))) is not None and span <= limit


def _below(limit: int) -> Test:
    return lambda values, _: (count := number(last(values))) is not None and count < limit


def _in_file(flag: str, test: Callable[[Mapping[str, Any]], bool]) -> Test:
    return lambda _, setup: (document := setup.document(flag)) is not None and test(document)


def _section(document: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return found if isinstance(found := document.get(key), Mapping) else {}


def _column(document: Mapping[str, Any], key: str, field: str) -> list[Any]:
    """One field of each mapping in a list."""
    rows = document.get(key)
    return [row.get(field) for row in rows if isinstance(row, Mapping)] if isinstance(rows, list) else []


def _hides_readyz(document: Mapping[str, Any]) -> bool:
    anonymous = _section(document, "anonymous")
    paths = _column(anonymous, "conditions", "path")
    # Kubernetes reads YAML 1.1, in which these words are true as well.
    enabled = str(anonymous.get("enabled")).lower() in ("true", "yes", "y", "on")
    return document.get("anonymous") is not None and (not enabled or (bool(paths) and "/readyz" not in paths))


def _lacks_authorizer(kind: str) -> Test:
    return _in_file("authorization-config", lambda document: kind not in _column(document, "authorizers", "type"))


def _hides_stable_api(values: Values, setup: Setup) -> bool:
    switches = pairs(values)
    off = {key for key, value in switches.items() if is_false(value)}
    stable_is_off = "api/ga" in off or ("api/all" in off and "api/ga" not in switches)
    return stable_is_off or any(re.search(r"(^|/)v\d+(/|$)|^api/legacy$", key) for key in off)


def moved_resources(values: Values) -> list[str]:
    """The entries of `etcd-servers-overrides`, apart from Events, which expire within hours anyway."""
    return sorted(item for item in items(values) if item.partition("#")[0] not in ("/events", "events.k8s.io/events"))


def _unrouted(values: Values, setup: Setup) -> bool:
    return _off(values, setup) and not setup.flags.get("egress-selector-config-file")


def _allocates_by_cloud(values: Values, setup: Setup) -> bool:
    allocates = not _off(setup.flags.get("allocate-node-cidrs", ["true"]), setup)
    return allocates and _other_than("RangeAllocator")(values, setup)


def _stops(controller: str) -> Test:
    return lambda values, _: not controllers.runs(values, controller)


def _moves_lease(document: Mapping[str, Any]) -> bool:
    usual = {"resourceName": "kube-scheduler", "resourceNamespace": "kube-system"}
    return any((_section(document, "leaderElection").get(key) or name) != name for key, name in usual.items())


def _lacks_default_profile(document: Mapping[str, Any]) -> bool:
    names = _column(document, "profiles", "schedulerName")
    return bool(names) and all(name not in (None, "default-scheduler") for name in names)


_READYZ = "a balancer asks /readyz without credentials, and would take every master for down"
_ANONYMOUS = (
    f"turns away anonymous requests, but {_READYZ}. Remove it. From Kubernetes 1.32, an authentication-config file "
    "can allow that path alone, with anonymous: {enabled: true, conditions: [{path: /readyz}]}"
)
_ANONYMOUS_FILE = (
    f"its file turns away anonymous requests for /readyz, but {_READYZ}. "
    "Set anonymous.enabled: true there, and list /readyz among its conditions"
)
_FRONT_PROXY = "can't be null, since aggregated APIs count on Slipway's value. Remove it, or give values to add to ours"
_ONE_SIGNER = (
    "can't be combined with the signer that Slipway gives the controller manager. "
    f"Remove it; for a CA of your own, use {PREFIX}certificates.authority"
)
_LEASE = "moves the leader's lease, so that two would lead during the roll, and Slipway would see none. Remove it"
_ALLOW_LIST = (
    "would turn away the certificates that Slipway issues, which have a name for each host or client. "
    "Remove it: etcd has a CA of its own, so only this cluster's members and masters get in"
)
_OTHER_PAIR = f"would not follow a rotation of etcd's CA. Remove it; to replace keys, use {PREFIX}rotate.authority"
_OPEN_KUBELET = (
    "opens the kubelet's API, which runs commands in pods, to callers that RBAC has not allowed. "
    "Remove it, and grant nodes/metrics or nodes/proxy to whoever needs them"
)
_NO_TOKENS = "keeps service accounts, such as that of metrics-server, from reaching the kubelet. Remove it"
_CLOSED_KUBELET = "hides the kubelet from the API server, and from Slipway's check of it. Remove it, and use a firewall"
_ANY_ADDRESS = ("0.0.0.0", "::")


def _lease(name: str) -> tuple[Limit, ...]:
    return (
        Limit("leader-elect-resource-name", _other_than(name), _LEASE),
        Limit("leader-elect-resource-namespace", _other_than("kube-system"), _LEASE),
        Limit("leader-elect-resource-lock", _other_than("leases"), _LEASE),
    )


HIDING_READYZ = (
    Limit("anonymous-auth", _false, _ANONYMOUS, Trait.BALANCER, "BALANCER"),
    Limit(
        "authentication-config",
        _in_file("authentication-config", _hides_readyz),
        _ANONYMOUS_FILE,
        Trait.BALANCER,
        "BALANCER",
    ),
)

_API_SERVER = (
    # What is stored, and where.
    Limit(
        "etcd-servers-overrides",
        lambda values, _: bool(moved_resources(values)),
        "puts objects in an etcd that Slipway neither backs up nor checks before it retires a key. "
        "Only /events may go elsewhere; for more room, give etcd hosts of its own",
    ),
    Limit(
        "storage-media-type",
        _other_than("application/json", "application/vnd.kubernetes.protobuf"),
        "stores objects in a form that not every API server reads. Use application/json, or remove it",
    ),
    Limit(
        "etcd-compaction-interval",
        _at_most_seconds(0),
        "stops compaction, so etcd fills up and then takes no writes. "
        f"Give a longer interval, or have etcd compact itself with {PREFIX}flags.etcd.auto-compaction-retention",
        Trait.ETCD_KEEPS_HISTORY,
    ),
    # Who gets in.
    *HIDING_READYZ,
    Limit(
        "enable-bootstrap-token-auth",
        _off,
        "turns off the tokens with which a kubelet joins, and joins again after a restore or a rotation. "
        "Remove it: a token exists only while a node is joining",
        Trait.WORKERS,
    ),
    *(
        Limit(f"requestheader-{name}", _null, _FRONT_PROXY)
        for name in ("allowed-names", "username-headers", "group-headers", "extra-headers-prefix")
    ),
    # What users and nodes may do.
    Limit(
        "authorization-mode",
        lambda values, setup: values is None and not setup.flags.get("authorization-config"),
        "can't be null, which allows every request. Remove it, or name the authorizers to add to Node and RBAC",
        case="null",
    ),
    Limit(
        "authorization-mode",
        _lists("AlwaysAllow"),
        "AlwaysAllow lets every pod and user do anything. Take it out, and bind cluster-admin to whoever needs that",
        case="AlwaysAllow",
    ),
    *(
        Limit(
            "authorization-config",
            _lacks_authorizer(kind),
            f"its file has no authorizer of type {kind}, which the cluster's own components need. "
            f"Add {{type: {kind}, name: {kind.lower()}}} to its authorizers",
            case=kind,
        )
        for kind in ("Node", "RBAC")
    ),
    Limit(
        "enable-admission-plugins",
        _null,
        "null would turn off NodeRestriction, which keeps a node from changing the others. Write NodeRestriction for "
        "Slipway's default alone; to turn it off, write disable-admission-plugins: NodeRestriction instead",
        case="null",
    ),
    Limit(
        "enable-admission-plugins",
        _lists("AlwaysDeny"),
        "AlwaysDeny rejects every write. Take it out",
        case="AlwaysDeny",
    ),
    Limit(
        "admission-control",
        _set,
        "replaces all of the default admission plugins. Use enable-admission-plugins and disable-admission-plugins",
    ),
    Limit(
        "disable-admission-plugins",
        _lists("ServiceAccount"),
        "without ServiceAccount no new pod gets a token, the cluster's DNS included. "
        "Take it out, and set automountServiceAccountToken: false where a token is not wanted",
        Trait.WORKERS,
        case="ServiceAccount",
    ),
    Limit(
        "disable-admission-plugins",
        _lists("NamespaceLifecycle"),
        "without NamespaceLifecycle kube-system can be deleted, and objects outlive their namespace. Take it out",
        case="NamespaceLifecycle",
    ),
    Limit(
        "allow-privileged",
        _off,
        "rejects the DaemonSet of kube-proxy that Slipway keeps, even with no workers, for nodes that kubeadm joins. "
        f"Remove it and use Pod Security admission, or set {PREFIX}network.kubeProxy: false",
        Trait.KUBE_PROXY,
    ),
    # What the API server serves and reaches.
    Limit(
        "runtime-config",
        _hides_stable_api,
        "turns off a stable API, which hides its objects from Slipway and from the controllers. "
        "Turn off only alpha and beta versions, and keep people from the rest with RBAC",
    ),
    Limit(
        "enable-aggregator-routing",
        _unrouted,
        "sends webhooks and aggregated APIs to a Service's address, which a master without kube-proxy can't reach. "
        "Remove it, or give every master the role worker",
        Trait.MASTER_WITHOUT_PROXY,
    ),
    Limit(
        "endpoint-reconciler-type",
        lambda values, _: last(values) == "none",
        "stops the kubernetes Service from following the masters, so pods would lose the API. Remove it",
        Trait.WORKERS,
    ),
    Limit(
        "kubelet-certificate-authority",
        lambda values, _: bool(last(values)) and not last(values).endswith("/etc/kubernetes/pki/ca.crt"),
        "does not follow the CA that signs the kubelets' certificates, so logs and exec would fail. "
        "Remove it; null turns the check off",
        Trait.WORKERS,
    ),
    Limit(
        "kubelet-preferred-address-types",
        lambda values, _: values is not None and not {"InternalIP", "Hostname"} & set(items(values)),
        "names no kind of address that Slipway's workers have, so logs and exec would fail. Add InternalIP",
        Trait.WORKERS,
    ),
)

_CONTROLLER_MANAGER = (
    *_lease("kube-controller-manager"),
    Limit(
        "controllers",
        _null,
        "null would stop the signer that kubeadm join needs, and leave expired tokens. "
        "Write '*' for Slipway's default; to stop those two, write '*,-bootstrapsigner,-tokencleaner'",
        Trait.WORKERS,
        case="null",
    ),
    *(
        Limit("controllers", _stops(name), f"leaves out {name}, which workers need. Let it run", Trait.WORKERS, name)
        for name in controllers.FOR_WORKERS
    ),
    Limit(
        "controllers",
        lambda values, setup: Trait.OUR_NETWORK in setup.traits and not controllers.runs(values, controllers.RANGES),
        f"leaves out {controllers.RANGES}, which gives each node its range. "
        f"Let it run, or set {PREFIX}network.plugin: none",
        Trait.WORKERS,
        controllers.RANGES,
    ),
    Limit(
        "use-service-account-credentials",
        _off,
        "runs the controllers as a user that RBAC allows almost nothing, so they would stop working. Remove it",
    ),
    Limit(
        "allocate-node-cidrs",
        _off,
        "gives new nodes no range for their pods, which Slipway's network needs. "
        f"Remove it, or set {PREFIX}network.plugin: none and bring a network of your own",
        Trait.OUR_NETWORK,
    ),
    Limit(
        "cidr-allocator-type",
        _allocates_by_cloud,
        "needs a cloud's controller to give nodes their ranges. Set it on that controller, not here",
    ),
    *(
        Limit(f"cluster-signing-{signer}-{part}-file", _set, _ONE_SIGNER)
        for signer in ("kube-apiserver-client", "kubelet-client", "kubelet-serving", "legacy-unknown")
        for part in ("cert", "key")
    ),
    Limit(
        "cluster-signing-duration",
        lambda values, _: (span := seconds(last(values))) is not None and 0 < span < 24 * 3600,
        "is under a day, but only a run approves a kubelet's next serving certificate, so logs and exec would fail "
        "between runs. Give 24h or more; a request can ask for less with expirationSeconds",
        Trait.WORKERS,
    ),
    Limit(
        "node-monitor-grace-period",
        _at_most_seconds(_KUBELET_LEASE_SECONDS),
        f"is no longer than the {_KUBELET_LEASE_SECONDS} s between a kubelet's heartbeats, "
        "so healthy nodes would be taken for down. Give 20s or more",
        Trait.WORKERS,
    ),
)

_SCHEDULER = (
    *_lease("kube-scheduler"),
    Limit("write-config-to", _set, "makes the scheduler write a file and exit. Run that by hand instead"),
    Limit(
        "config",
        _in_file("config", lambda document: not _section(document, "clientConnection").get("kubeconfig")),
        "its file names no kubeconfig, and with a file the scheduler ignores the one that Slipway gives it. "
        "Add clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}",
        case="kubeconfig",
    ),
    Limit(
        "config",
        _in_file("config", _moves_lease),
        f"leaderElection.resourceName or resourceNamespace in its file {_LEASE}",
        case="lease",
    ),
    Limit(
        "config",
        _in_file("config", _lacks_default_profile),
        "its file has no profile named default-scheduler, so ordinary pods would stay pending. Add one beside yours",
        Trait.WORKERS,
        case="profile",
    ),
)

_ETCD = (
    *(
        Limit(flag, _set, _ALLOW_LIST)
        for flag in ("client-cert-allowed-hostname", "peer-cert-allowed-cn", "peer-cert-allowed-hostname")
    ),
    *(Limit(f"{side}client-{part}-file", _set, _OTHER_PAIR) for side in ("", "peer-") for part in ("cert", "key")),
    Limit(
        "listen-client-http-urls",
        _set,
        "moves the HTTP API through which Slipway checks etcd and backs it up. For metrics, use listen-metrics-urls",
    ),
    Limit("proxy", _other_than("off"), "makes a proxy of what should be a member. Remove it"),
    Limit(
        "unsafe-no-fsync",
        _true,
        "loses acknowledged writes in a power cut, and can corrupt the data. Remove it, and give etcd a faster disk",
    ),
    Limit(
        "max-request-bytes",
        _below(_REQUEST_BYTES),
        f"is too small to write the largest objects again, as a rotation must. Give {_REQUEST_BYTES} or more",
    ),
    Limit("max-learners", _below(1), "keeps new members out, since each joins as a learner. Give 1 or more"),
)

_KUBELET = (
    Limit("anonymous-auth", _true, _OPEN_KUBELET),
    Limit(f"{KUBELET_CONFIG}authentication.anonymous.enabled", _true, _OPEN_KUBELET),
    Limit("authorization-mode", _other_than("Webhook"), _OPEN_KUBELET),
    Limit(f"{KUBELET_CONFIG}authorization.mode", _other_than("Webhook"), _OPEN_KUBELET),
    Limit("authentication-token-webhook", _false, _NO_TOKENS),
    Limit(f"{KUBELET_CONFIG}authentication.webhook.enabled", _false, _NO_TOKENS),
    Limit(
        f"{KUBELET_CONFIG}authentication.x509.clientCAFile",
        lambda values, _: last(values) not in ("/var/lib/kubelet/client-ca.crt", "/etc/kubernetes/pki/ca.crt"),
        "is how the kubelet knows the API server, so logs and exec would fail. "
        "Leave it out, and don't set authentication or x509 to null",
    ),
    Limit("enable-server", _false, _CLOSED_KUBELET),
    Limit(f"{KUBELET_CONFIG}enableServer", _false, _CLOSED_KUBELET),
    # A flag is the same on every worker, so only a host's own kubeletConfig can name its address.
    Limit("address", _other_than(*_ANY_ADDRESS), _CLOSED_KUBELET),
    Limit(
        f"{KUBELET_CONFIG}address",
        lambda values, _: last(values).startswith("127.") or last(values) == "::1",
        _CLOSED_KUBELET,
    ),
    Limit(
        "cluster-domain",
        lambda values, setup: values is not None and last(values) != setup.dns_domain,
        f"differs from the domain that the cluster's DNS serves. Remove it; that is set by {PREFIX}network.dnsDomain",
    ),
    Limit(
        f"{KUBELET_CONFIG}clusterDNS",
        _null,
        "leaves new pods without the cluster's DNS. Leave it out, or give the addresses of your own",
    ),
    Limit(
        "config-dir",
        _set,
        f"lets files that Slipway does not read override the settings that it owns. Use {PREFIX}kubeletConfig",
    ),
    Limit("runonce", _true, "makes the kubelet exit. Remove it"),
)

# The limits of each program, by its field's name in Flags.
LIMITS: dict[str, tuple[Limit, ...]] = {
    "apiserver": _API_SERVER,
    "controller_manager": _CONTROLLER_MANAGER,
    "scheduler": _SCHEDULER,
    "etcd": _ETCD,
    "kubelet": _KUBELET,
}


@dataclass(frozen=True)
class Breach:
    program: str
    limit: Limit

    @property
    def key(self) -> str:
        return f"{self.program}.{self.limit.flag} {self.limit.case}".rstrip()

    def __str__(self) -> str:
        return f"{where(self.program, self.limit.flag)}: {self.limit.problem}."


def where(program: str, flag: str) -> str:
    """A flag's path in the stack file."""
    return PREFIX + (flag if flag.startswith(KUBELET_CONFIG) else f"flags.{to_camel(program)}.{flag}")


def limited(program: str) -> list[str]:
    return list(dict.fromkeys(limit.flag for limit in LIMITS[program]))


def breaches(program: str, setup: Setup) -> Iterator[Breach]:
    for limit in LIMITS[program]:
        applies = limit.flag in setup.flags and (limit.needs is None or limit.needs in setup.traits)
        if applies and limit.broken_by(setup.flags[limit.flag], setup):
            yield Breach(program, limit)
