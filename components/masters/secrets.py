"""Rewrites every Secret, so that all are stored under the key that is active now."""

from typing import Any
from urllib.parse import quote

from ..core.site import Site, together
from . import api

_PAGE = 20
# It was deleted, or written by someone else, and so under the new key as well.
_OVERTAKEN = (404, 409)


async def rewrite(site: Site) -> None:
    server, token, done = await api.connect(site), "", 0
    while True:
        page = await server.call("GET", f"/api/v1/secrets?limit={_PAGE}&continue={quote(token)}")
        await together(_put(server, secret) for secret in page["items"])
        done += len(page["items"])
        site.voice.progress(f"rewrote {done} Secrets")
        if not (token := page["metadata"].get("continue")):
            return


async def _put(server: api.Api, secret: dict[str, Any]) -> None:
    """An update that changes nothing still writes, if the API server read the object with an older key."""
    name, namespace = secret["metadata"]["name"], secret["metadata"]["namespace"]
    try:
        await server.call(
            "PUT", f"/api/v1/namespaces/{namespace}/secrets/{name}", {**secret, "apiVersion": "v1", "kind": "Secret"}
        )
    except api.Rejected as error:
        if error.status not in _OVERTAKEN:
            raise
