"""Stack files. A host's name gives its roles and its address: m1, w1, e1, b1, c1."""

from pathlib import Path

from pulumi_slipway.config import resolve

# By a name's first letter: the roles, and what is added to its number for the address.
_HOSTS = {
    "m": (("master", "etcd"), 0),
    "w": (("worker",), 10),
    "e": (("etcd",), 40),
    "b": (("balancer",), 50),
    "c": (("client",), 60),
}


def address(name):
    return f"198.51.100.{_HOSTS[name[0]][1] + int(name[1:])}"


def host(name, /, *roles, **more):
    return {"name": name, "address": address(name), "roles": list(roles or _HOSTS[name[0]][0])} | more


def stack_file(*listed, **raw):
    """Each host is a name, or an entry from `host`. The default is one master and one worker."""
    hosts = [host(one) if isinstance(one, str) else one for one in listed or ("m1", "w1")]
    return {"kubernetes": "1.34.3", "hosts": hosts} | raw


def settings(*listed, **raw):
    return resolve(stack_file(*listed, **raw), Path("/nonexistent"))
