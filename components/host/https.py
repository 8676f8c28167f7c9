"""HTTPS to a service on a host, through the host's tunnel, with keys that never touch the disk."""

import asyncio
import contextlib
import http.client
import json
import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..errors import SlipwayError


class NoAnswer(SlipwayError):
    """The service could not be talked to. The cause is chained."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    certificate: bytes

    def json(self) -> Any:
        return json.loads(self.body)


@lru_cache(maxsize=32)
def tls(trust: str, certificate: str, key: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # An operator's authority may be an intermediate, and is trusted as it stands.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.load_verify_locations(cadata=trust)
    with contextlib.ExitStack() as stack:
        context.load_cert_chain(*(_as_path(text, stack) for text in (certificate, key)))
    return context


def _as_path(text: str, stack: contextlib.ExitStack) -> str:
    """The ssl module only loads files; a pipe is one."""
    reading, writing = os.pipe()
    stack.callback(os.close, reading)
    with os.fdopen(writing, "w") as pipe:
        pipe.write(text)
    return f"/dev/fd/{reading}"


@dataclass(frozen=True)
class Client:
    route: tuple[str, int]
    server_name: str
    context: ssl.SSLContext

    async def request(
        self, method: str, path: str, body: object = None, seconds: float = 5, content_type: str = "application/json"
    ) -> Reply:
        def exchange() -> Reply:
            response, certificate = self._send(method, path, body, seconds, {"Content-Type": content_type})
            with response:
                return Reply(response.status, response.read(), certificate)

        with _explained():
            return await asyncio.to_thread(exchange)

    async def lines(self, path: str, body: object, seconds: float = 60) -> AsyncIterator[list[bytes]]:
        """The lines of a long answer to a POST, about a megabyte at a time."""
        with _explained():
            response, _ = await asyncio.to_thread(self._send, "POST", path, body, seconds, {})
            with response:
                while batch := await asyncio.to_thread(response.readlines, 1 << 20):
                    yield batch

    def _send(
        self, method: str, path: str, body: object, seconds: float, headers: Mapping[str, str]
    ) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection(self.server_name)
        plain = socket.create_connection(self.route, seconds)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The response holds the socket open until it is closed itself.
        with plain, self.context.wrap_socket(plain, server_hostname=self.server_name) as connection.sock:
            certificate = connection.sock.getpeercert(binary_form=True) or b""
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {**headers, "Connection": "close"})
            return connection.getresponse(), certificate


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, http.client.HTTPException) as error:
        text = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
        raise NoAnswer(text or type(error).__name__) from error
