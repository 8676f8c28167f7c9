"""Made-up clusters whose hosts hold the real definitions of their services."""

import hashlib
import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from pulumi_slipway.config import resolve
from pulumi_slipway.core import commands, flags
from pulumi_slipway.core.ready import Ready, ready_path
from pulumi_slipway.core.record import Marker
from pulumi_slipway.core.view import View
from pulumi_slipway.host.files import File
from pulumi_slipway.host.services import Service, manager
from pulumi_slipway.host.survey import Entry
from pulumi_slipway.lifecycle import flag_changes, pinned_flags
from pulumi_slipway.masters import services
from pulumi_slipway.workers import kubelet_config, paths

from tests.workers import made_up

DEFAULT_ISSUER = "https://kubernetes.default.svc.cluster.local"
MASTER = made_up.MASTER
WORKER = made_up.worker()
BALANCER = {"name": "b1", "address": "198.51.100.50", "roles": ["balancer"]}
SERVICES = flag_changes.SERVICES


def settings(hosts=(MASTER, WORKER, BALANCER), **raw):
    return resolve({"kubernetes": "1.34.3", "hosts": list(hosts)} | raw, Path("/nonexistent"))


@cache
def _identity():
    """Making keys is most of a view's cost."""
    return made_up.view(settings()).identity


def blank(chosen):
    """Hosts that are claimed, and run nothing yet."""
    view = View(chosen, _identity(), {}, datetime.now(UTC))
    owner = {"cluster": view.cluster, "owner": view.identity.owner}
    seen = {host.address: made_up.facts(marker=Marker(address=host.address, **owner)) for host in chosen.hosts}
    return replace(view, seen=seen, saved=view.record)


def command_line(view, program="apiserver"):
    """The flags that the first master would be given."""
    host = view.settings.with_role("master")[0]
    found = next(one for one in services._programs(view, host) if one.name == SERVICES[program])
    service = Service(found.name, "", (found.name, *flags.arguments(view.settings, host, found.ours, found.theirs)))
    return commands.flags_in(manager(host).definition(service).content)


def _ready_files(view, host, merged):
    """Without `merged`, an operator's value replaces ours, as it did in the first release."""
    chosen = view.settings
    found = {file.path: file.data for file in chosen.files}
    defaults = blank(chosen.model_copy(update={"flags": type(chosen.flags)()}))
    for program, name in SERVICES.items():
        if flag_changes.ROLES[program] not in host.roles:
            continue
        own = []
        if program == "kubelet":
            config = kubelet_config.merged(kubelet_config.shared(chosen, paths.CLIENT_CA), host.kubelet_config)
            own.append(File(paths.KUBELET_CONFIG, json.dumps(config).encode()))
        if program in ("etcd", "kubelet"):
            ours = {"cert-file" if program == "etcd" else "kubeconfig": "/x"}
        else:
            ours = command_line(view if merged else defaults, program)
        theirs = {} if merged and program not in ("etcd", "kubelet") else getattr(chosen.flags, program)
        service = Service(name, str(chosen.kubernetes), (name, *flags.arguments(chosen, host, ours, theirs)))
        definition = manager(host).definition(service)
        found[definition.path] = definition.content
        found[ready_path(name)] = Ready.of(service.version, [definition, *own]).dump()
    return found


def with_files(view, host, contents):
    facts = view.facts(host)
    entries = {
        path: Entry("file", 0o600, "root", len(data), "", data, hashlib.sha256(data).hexdigest())
        for path, data in contents.items()
    }
    changed = replace(facts, files=replace(facts.files, entries={**facts.files.entries, **entries}))
    return replace(view, seen={**view.seen, host.address: changed})


def applied(view, released=False, only=None):
    """The view after a run. `released`: a run of the first release. `only`: one that got no further than this host."""
    after = view
    for host in view.settings.hosts:
        if only in (None, host.name):
            after = with_files(after, host, _ready_files(view, host, merged=not released))
    if only:
        return after
    noted = None if released else pinned_flags.to_record(after)
    return replace(after, saved=after.record.but(pinned_flags=noted, etcd_clients={MASTER["address"]: 1}))


def running(released=False, **raw):
    return applied(blank(settings(**raw)), released)


def edited(view, **raw):
    """The same hosts, seen with another stack file."""
    chosen = settings(**raw)
    return replace(view, settings=chosen, seen={host.address: made_up.facts() for host in chosen.hosts} | view.seen)


def rebuilt(view):
    """Only the record is left."""
    return replace(view, seen={address: made_up.facts() for address in view.seen})


def refusals(view):
    return [*flag_changes.findings(view, {}), *pinned_flags.overrides(view), *pinned_flags.tokens(view)]
