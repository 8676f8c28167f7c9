"""An inventory's groups and hosts, as the `hosts` setting."""

import ipaddress
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..config.addresses import parse_ip
from ..errors import SlipwayError
from . import logins
from .ansible import Inventory

Host = dict[str, Any]

# The inventory's groups for each role. Kubespray used to spell them with hyphens.
GROUPS = {
    "master": ("masters", "new_masters", "kube_control_plane", "kube_master"),
    "etcd": ("etcd", "new_etcd"),
    "worker": ("nodes", "new_nodes", "kube_node"),
    "balancer": ("lb",),
}
_UMBRELLAS = ("all", "ungrouped", "OSEv3", "k8s_cluster", logins.BASTION)
# Addresses for hosts whose own is unknown. They are reserved, so that no machine has them: a preview then tells which
# addresses the host does have.
PLACEHOLDERS = (ipaddress.ip_network("240.0.0.0/16"), ipaddress.ip_network("2001:db8:dead::/112"))


def roles(inventory: Inventory) -> dict[str, list[str]]:
    """Each host's roles, by its name in the inventory, masters first."""
    found: dict[str, list[str]] = {}
    for role, groups in GROUPS.items():
        members = [
            host for group, hosts in inventory.groups.items() if group.replace("-", "_") in groups for host in hosts
        ]
        if not members and role == "master":
            has = ", ".join(group for group, hosts in inventory.groups.items() if hosts and group != "all") or "none"
            raise SlipwayError(
                f"The inventory has no host in the group masters or kube_control_plane. Its groups with hosts: {has}."
            )
        if not members and role == "etcd":
            inventory.notes.append("There is no group etcd, so the masters are the etcd members.")
            members = list(found)
        for host in dict.fromkeys(members):
            found.setdefault(host, []).append(role)
    known = {*_UMBRELLAS, *(group for groups in GROUPS.values() for group in groups)}
    if groups_left := [g for g, hosts in inventory.groups.items() if hosts and g.replace("-", "_") not in known]:
        inventory.notes.append(f"Groups not carried over: {', '.join(groups_left)}")
    if left := [host for host in inventory.variables if host not in (*found, *logins.bastions(inventory))]:
        inventory.notes.append(f"Hosts not carried over, since no group gives them a role: {', '.join(left)}")
    return found


def hosts(inventory: Inventory, roles_of: dict[str, list[str]]) -> list[Host]:
    """The `hosts` setting. One machine under two names becomes one host."""
    machines: dict[object, Host] = {}
    for name, address in _addresses(inventory, list(roles_of)).items():
        host = _host(inventory, name, address, roles_of[name])
        first = machines.setdefault((address, host["ssh"].get("host"), host["ssh"].get("port")), host)
        if first is not host:
            inventory.notes.append(f"{name} is the same machine as {first['name']}, which takes its roles.")
            first |= host | first | {"roles": list(dict.fromkeys([*first["roles"], *host["roles"]]))}
    return list(machines.values())


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


def _host(inventory: Inventory, name: str, address: str, roles: list[str]) -> Host:
    host: Host = {"name": _name(inventory, name), "address": address, "roles": roles}
    target = logins.target(inventory, name)
    host["ssh"] = ({} if parse_ip(target) == address else {"host": target}) | logins.login(inventory, name)
    if inventory.variables[name].get("ansible_connection") in ("local", "ssh", "smart"):
        host |= {"connection": "local", "ssh": {}} if inventory.take(name, "ansible_connection") == "local" else {}
    if is_true(inventory.take(name, "containerized")) and {"master", "etcd"} & set(roles):
        host["runtime"] = "container"
    if "worker" in roles:
        node = {
            "labels": inventory.take(name, "node_labels", "openshift_node_labels"),
            "taints": inventory.take(name, "node_taints"),
        }
        if (schedulable := inventory.take(name, "openshift_schedulable")) is not None and not is_true(schedulable):
            node["taints"] = [
                "node-role.kubernetes.io/control-plane:NoSchedule" if "master" in roles else "unschedulable:NoSchedule"
            ]
        host |= {key: value for key, value in node.items() if value}
    return host


def _name(inventory: Inventory, name: str) -> str:
    plain = "host-" + re.sub(r"\W+", "-", name) if parse_ip(name) else name.replace("_", "-")
    if plain != name:
        inventory.notes.append(f"{name} is not a DNS name, so the host is called {plain}.")
    return plain.lower()


def _addresses(inventory: Inventory, names: list[str]) -> dict[str, str]:
    given = {n: str(inventory.take(n, "ip", "openshift_ip", "access_ip") or logins.target(inventory, n)) for n in names}
    with ThreadPoolExecutor(32) as pool:
        found = dict(zip(names, pool.map(_address, given.values()), strict=True))
    if looked_up := [name for name in names if found[name] and not parse_ip(given[name])]:
        inventory.notes.append(f"Addresses from this machine's DNS, which the hosts must have: {', '.join(looked_up)}")
    if missing := [name for name in names if not found[name]]:
        inventory.notes.append(f"Put in real addresses for the placeholders of: {', '.join(missing)}")
    spare: Iterator[object] = iter(PLACEHOLDERS[any(":" in address for address in found.values() if address)].hosts())
    return {name: address or str(next(spare)) for name, address in found.items()}


def _address(text: str) -> str | None:
    candidates = [address] if (address := parse_ip(text)) else look_up(text)
    usable = (one for one in map(parse_ip, candidates) if one and not ipaddress.ip_address(one).is_loopback)
    return min(usable, key=lambda one: ":" in one, default=None)


def look_up(name: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []
