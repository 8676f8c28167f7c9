"""What may happen to a host between two runs. Each says what it did, or returns None if it does not fit."""

from tests.etcd import harm
from tests.support.stack import PKI
from tests.support.witness import API, MANAGER, SCHEDULER

STATE = "/var/lib/slipway"
# By kind, so that the many certificates don't crowd out the rest.
OUR_FILES = (
    f"{STATE}/marker.json",
    f"{STATE}/record.json",
    f"{STATE}/keyring.json",
    f"{STATE}/ready/*",
    f"{STATE}/services/*",
    f"{STATE}/owned/*",
    f"{PKI}/**/*.crt",
    f"{PKI}/**/*.key",
    "/etc/kubernetes/*.conf",
    "/etc/kubernetes/encryption.yaml",
)


def _servers(stack, role=None):
    """The hosts that were in the cluster when the round began, and still answer."""
    found = (name for name, roles in stack.applied.items() if role in roles or (not role and roles != ["client"]))
    return [name for name in found if name not in stack.off]


def _files(stack, name, pattern):
    return sorted(path for path in stack.path(name).glob(pattern.lstrip("/")) if path.is_file())


def remember_files(stack):
    for path in (path for name in stack.listed() for pattern in OUR_FILES for path in _files(stack, name, pattern)):
        earlier, content = stack.history.setdefault(path, []), path.read_bytes()
        if content not in earlier:
            earlier.append(content)


def kill_service(stack, random):
    name = random.choice(_servers(stack))
    services = {"master": [API, MANAGER, SCHEDULER], "etcd": ["etcd"]}
    service = random.choice([service for role in stack.applied[name] for service in services[role]])
    if service == "etcd":
        stack.strike(name)
    stack.kill(name, service)
    return f"kill {service} on {name}"


def power(stack, random):
    names = _servers(stack) if random.random() < 0.3 else [random.choice(_servers(stack))]
    for name in names:
        stack.strike(name)
        stack.power_off(name)
    for name in names:
        stack.power_on(name)
    return f"cut the power of {', '.join(names)}"


def wipe(stack, random):
    if not stack.can_lose_a_member():
        return None
    name = random.choice([name for name in _servers(stack, "etcd") if name in stack.listed()] or [None])
    if name:
        stack.weakened = True
        stack.strike(name)
        stack.wipe(name)
    return name and f"wipe {name}"


def harm_data(stack, random):
    if not stack.can_lose_a_member():
        return None
    name, other = random.sample(_servers(stack, "etcd"), 2)
    member, old = stack.path(name, "/var/lib/etcd/member"), stack.folder / "old-data"
    way = random.choice(["put back an old copy"] * 3 + ["copy another member's data", "zero a running log", *harm.WAYS])
    stack.weakened = True
    stack.strike(name)
    if way == "zero a running log":
        harm.zero_log_head(member)
    elif callable(way):
        stack.kill(name, "etcd")
        way(member)
    else:
        harm.copy(member if way == "put back an old copy" else stack.path(other, "/var/lib/etcd/member"), old)
        # Straight to etcd, since the API server may have been struck in this round too.
        for _ in range(20):
            stack.etcd(other, "kv/put", {"key": "c2VxdWVuY2U=", "value": ""})
        stack.kill(name, "etcd")
        harm.copy(old, member)
    return f"etcd's data on {name}: {way.__name__.replace('_', ' ') if callable(way) else way}"


def harm_file(stack, random):
    name, pattern = random.choice(_servers(stack)), random.choice(OUR_FILES)
    way, place, garbage = (
        random.choice(["delete", "empty", "cut", "garble", "age"]),
        random.random(),
        random.randbytes(200),
    )
    found = _files(stack, name, pattern)
    if not found:
        return None
    path = found[int(place * len(found))]
    content = path.read_bytes()
    older = [earlier for earlier in stack.history.get(path, ()) if earlier != content]
    way = "cut" if way == "age" and not older else way
    left = {"delete": None, "empty": b"", "cut": content[: len(content) // 2], "garble": garbage}
    left["age"] = older and older[int(place * len(older))]
    stack.harmed[path] = (left[way], content)
    if way == "delete":
        path.unlink()
    else:
        path.write_bytes(left[way])
    return f"{way} /{path.relative_to(stack.path(name))} on {name}"


def delete_binary(stack, random):
    name = random.choice(_servers(stack))
    path = random.choice(
        _files(stack, name, "/opt/slipway/*/bin/*") + _files(stack, name, "/usr/local/bin/*") or [None]
    )
    if path:
        path.unlink()
    return path and f"delete the binary {path.name} on {name}"


# With their weights. Those that need three members are seldom possible, and so weigh more.
FAULTS = {kill_service: 3, power: 2, wipe: 3, harm_data: 6, harm_file: 6, delete_binary: 1}
