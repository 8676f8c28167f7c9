"""The resource that makes hosts the cluster's, before anything starts on them. Its Delete is the teardown."""

from ..config import HostSettings
from ..core import flags, layout
from ..core.record import Marker
from ..core.resource import Outputs, Resource
from ..core.site import Site
from ..core.steps import Step, script, side_by_side
from ..core.view import View
from ..host import files, system
from . import preflight, sweep, teardown

_ETCD_USER = f"useradd --system --user-group --no-create-home --home-dir {layout.DATA} --shell /bin/false etcd && sync"


class Claim(Resource):
    async def plan(self) -> list[Step]:
        return plan(await self.site.view())

    async def outputs(self) -> Outputs:
        """For finding the record when every one of these is replaced in one edit."""
        return {
            "controlPlane": [
                host.model_dump_json(exclude_defaults=True) for host in self.site.settings.with_role("master", "etcd")
            ]
        }

    async def delete(self) -> None:
        await teardown.run(self.site)


def leads(prior: Outputs) -> tuple[HostSettings, ...]:
    return tuple(map(HostSettings.model_validate_json, prior.get("controlPlane", ())))


def plan(view: View) -> list[Step]:
    hosts = view.visible(view.settings.hosts)
    leaving = [host for host in view.record.roster if host.address not in view.listed and view.is_ours(host)]
    founding = view.record.founding is not None and view.record.founding.open
    return [
        *side_by_side(
            [*sweep.leftovers(view, host, staged=not founding), *_mark(view, host)] for host in (*hosts, *leaving)
        ),
        *_record(view),
        *side_by_side(_equip(view, host) for host in hosts),
    ]


def _write(view: View, host: HostSettings, kind: str, text: str, file: files.File) -> list[Step]:
    found = view.facts(host).files

    async def action(site: Site) -> None:
        await files.write(site.host(host), [file], found, None)

    return [Step(kind, host, text, action)] if files.differs(file, found) else []


def _mark(view: View, host: HostSettings) -> list[Step]:
    marker = Marker(cluster=view.cluster, owner=view.identity.owner, address=host.address)
    return _write(
        view,
        host,
        "mark host",
        f"mark it as this stack's, in {layout.MARKER}",
        files.File(layout.MARKER, marker.dump()),
    )


def _record(view: View) -> list[Step]:
    keepers = view.visible(host for host in view.record.roster if layout.is_control_plane(host))
    keepers = [host for host in keepers if host.address in view.listed or view.is_ours(host)]
    behind = [host.name for host in keepers if not view.record.says_the_same(view.facts(host).record)]
    text = f"record the cluster's hosts in {layout.RECORD} on {', '.join(behind)}"
    return [Step("record roster", None, text, lambda site: site.save(lambda record: record))] if behind else []


def _equip(view: View, host: HostSettings) -> list[Step]:
    facts, steps = view.facts(host), []
    if missing := preflight.missing_packages(view, host):
        commands = system.install_packages(facts.system, missing, flags.proxy_environment(view.settings))
        steps.append(
            script("install packages", host, f"install {' and '.join(missing)} from its packages", commands, 1800)
        )
    if "etcd" in host.roles and host.root is None and facts.system.etcd_user is None:
        steps.append(script("add user", host, "add the user etcd", _ETCD_USER))
    if "etcd" in host.roles and layout.DATA in facts.system.mounts:
        steps += _write(
            view, host, "note disk", f"note that {layout.DATA} is a disk of its own", files.File(layout.OWN_DISK, b"")
        )
    return steps
