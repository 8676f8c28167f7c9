"""An inventory's variables about the whole cluster, as settings. They are those of its first master."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..config.addresses import bracketed
from ..config.network import API_PORT
from ..errors import SlipwayError
from .ansible import Inventory
from .hosts import Host

Take = Callable[..., Any]

_SHARED_PORT = 8443


def settings(inventory: Inventory, master: str, hosts: list[Host]) -> dict[str, Any]:
    """The cluster-wide settings, with None for all that the inventory does not say."""
    take = partial(inventory.take, master)
    balancers = [host for host in hosts if "balancer" in host["roles"]]
    names, port = _api(take, inventory, balancers)
    more = [*names[1:], *_listed(take("supplementary_addresses_in_ssl_keys"))]
    named = _listed(take("openshift_master_named_certificates"))
    return {
        "endpoint": f"{bracketed(names[0])}:{port}" if names else None,
        "balancer": {
            "virtualIp": take("openshift_master_cluster_vip") if balancers else None,
            "port": port if balancers and not names and port != API_PORT else None,
        },
        "network": {
            "services": take("kube_service_addresses", "openshift_portal_net", "openshift_master_portal_net"),
            "pods": take("kube_pods_subnet", "osm_cluster_network_cidr"),
            "dnsDomain": take("dns_domain", "cluster_name"),
        },
        "proxy": _proxy(take, inventory),
        "certificates": {
            "extraNames": list(dict.fromkeys(more)),
            "authority": _pair(inventory, take("openshift_master_ca_certificate")),
            "named": [pair for one in named if (pair := _pair(inventory, one))],
        },
    }


def version(inventory: Inventory, master: str, asked: str | None) -> str:
    if found := asked or inventory.take(master, "kube_version"):
        return str(found).removeprefix("v")
    releases = ("openshift_release", "openshift_version", "openshift_image_tag")
    named = next((name for name in releases if name in inventory.variables[master]), None)
    why = f"{named} names an OpenShift release, which is not" if named else "The inventory does not name"
    raise SlipwayError(f"{why} a version of Kubernetes. Choose one, as in: --kubernetes 1.34.3")


def _api(take: Take, inventory: Inventory, balancers: list[Host]) -> tuple[list[str], object]:
    """The API's names, the endpoint's first, and the endpoint's port."""
    theirs = take("loadbalancer_apiserver")
    theirs = theirs if isinstance(theirs, dict) else {}
    variables = (
        "openshift_master_cluster_hostname",
        "openshift_master_cluster_public_hostname",
        "apiserver_loadbalancer_domain_name",
    )
    names = list(dict.fromkeys(str(name) for name in (*map(take, variables), theirs.get("address")) if name))
    # The masters' own port is fixed, so only a balancer can keep another.
    port = theirs.get("port") or (take("openshift_master_api_port") if balancers else None) or API_PORT
    if str(port) == str(API_PORT) and any("master" in host["roles"] for host in balancers):
        inventory.notes.append(f"A balancer shares its host with a master, so it listens on {_SHARED_PORT}.")
        port = _SHARED_PORT
    if names and not balancers:
        inventory.notes.append(f"{names[0]}:{port} must lead to port {API_PORT} of the masters.")
    return names, port


def _proxy(take: Take, inventory: Inventory) -> dict[str, Any]:
    proxy: dict[str, Any] = {}
    for scheme in ("http", "https"):
        url = take(f"{scheme}_proxy", f"openshift_{scheme}_proxy")
        if "@" in str(url):
            command = f"pulumi config set --secret --path slipway:proxy.{scheme}"
            inventory.notes.append(
                f"The {scheme} proxy has a login, so it was not carried over. Set it with: {command}"
            )
        else:
            proxy[scheme] = url
    lists = (take(name) for name in ("no_proxy", "additional_no_proxy", "openshift_no_proxy"))
    words = (word.strip() for value in lists for item in _listed(value) for word in str(item).split(","))
    return proxy | {"noProxy": list(dict.fromkeys(filter(None, words)))}


def _pair(inventory: Inventory, entry: object) -> object:
    """A certificate's entry for the stack file. It has only the paths: a key is never copied."""
    if not isinstance(entry, dict):
        if entry:
            inventory.notes.append("A certificate was not carried over, since Ansible does not read it as a mapping.")
        return None
    if entry.get("cafile"):
        inventory.notes.append("cafile: not carried over; append the chain to the certificate's own file")
    paths = {part: str(entry.get(f"{part}file") or "") for part in ("cert", "key")}
    files = {
        part: str(inventory.folder / Path(path).expanduser())
        for part, path in paths.items()
        if path and "\n" not in path
    }
    return files | {"names": entry.get("names")}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
