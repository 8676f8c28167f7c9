"""The resource for one host's certificates."""

from ..config import HostSettings
from ..core import layout, placing
from ..core.resource import HostResource
from ..core.site import Site
from ..core.steps import Step, until
from ..core.view import View
from ..errors import SlipwayError
from ..host.https import NoAnswer
from . import access, catalogue, x509
from .placement import GROUP, certificate, placement

# The API server watches its files, and in any case rereads them every minute.
_RELOAD_SECONDS = 90


class HostCertificates(HostResource):
    async def plan_from(self, view: View) -> list[Step]:
        return plan(view, self.host)


def plan(view: View, host: HostSettings) -> list[Step]:
    facts, wanted = view.facts(host), placement(view, host)
    steps = placing.write(host, facts, wanted.files, GROUP, wanted.causes)
    if steps and not facts.files.holds(GROUP):
        return [Step(steps[0].kind, host, f"issue its {len(wanted.files)} certificate and key files", steps[0].action)]
    if catalogue.API_SERVER.path in wanted.causes and facts.service(layout.API_SERVER).running:
        text = f"wait until {layout.API_SERVER} serves the new certificate"
        steps.append(Step("await certificate", host, text, lambda site: _served(site, host)))
    return steps


async def _served(site: Site, host: HostSettings) -> None:
    view = await site.view(host)
    on_disk = certificate(view, host, catalogue.API_SERVER)

    async def obstacle() -> str | None:
        try:
            reply = await (await access.api_server(site, view, host)).request("GET", "/livez/ping")
        except NoAnswer:
            # One that does not answer is for its Master to mend.
            return None
        return None if on_disk and reply.certificate == x509.der(on_disk) else "it still serves the old one"

    if left := await until(_RELOAD_SECONDS, obstacle):
        raise SlipwayError(left)
