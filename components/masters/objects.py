"""The resource for the objects that Slipway keeps in the cluster."""

from collections.abc import Mapping
from typing import Any

from ..certificates import catalogue
from ..core.resource import Resource
from ..core.site import Site, together
from ..core.steps import Step
from . import api

_RBAC = "rbac.authorization.k8s.io"


def _binding(name: str, role: str, kind: str, subject: str) -> tuple[str, dict[str, Any]]:
    return f"/apis/{_RBAC}/v1/clusterrolebindings/{name}", {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": _RBAC, "kind": kind, "name": subject}],
    }


# By path. The names are kubeadm's.
OBJECTS = dict(
    [
        _binding(catalogue.ADMINISTRATORS, "cluster-admin", "Group", catalogue.ADMINISTRATORS),
        _binding("kubeadm:apiserver-kubelet-client", "system:kubelet-api-admin", "User", catalogue.KUBELET_CLIENT),
    ]
)


class Objects(Resource):
    async def plan(self) -> list[Step]:
        server = await api.any_ready(self.site, await self.site.view(*self.site.settings.with_role("master")))
        if server is None:
            return [_apply(path, "no API server to ask yet") for path in OBJECTS]
        return plan(dict(zip(OBJECTS, await together(map(server.get, OBJECTS)), strict=True)))


def plan(found: Mapping[str, Any]) -> list[Step]:
    drifted = (path for path, wanted in OBJECTS.items() if not _includes(found[path], wanted))
    return [_apply(path, "missing" if found[path] is None else "edited") for path in drifted]


def _includes(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(_includes(found.get(name), value) for name, value in wanted.items())
    return bool(found == wanted)


def _apply(path: str, why: str) -> Step:
    wanted = OBJECTS[path]

    async def action(site: Site) -> None:
        server = await api.connect(site)
        found = await server.get(path)
        # A binding's role can't be changed in place.
        if found and found.get("roleRef") != wanted.get("roleRef"):
            await server.call("DELETE", path)
        await server.apply(path, wanted)

    return Step("apply object", None, f"apply {wanted['kind']} {wanted['metadata']['name']} ({why})", action)
