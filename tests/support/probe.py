"""A stream of writes through the endpoint, with no retries."""

import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx


class Probe:
    """Writes for the length of a `with` block. A slow write does not hold up the next."""

    def __init__(self, client, per_second=10):
        self.acknowledged, self.failures = set(), []
        self._client, self._pause, self._prefix = client, 1 / per_second, secrets.token_hex(3)
        self._ended, self._thread = threading.Event(), threading.Thread(target=self._keep_writing)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()

    def __repr__(self):
        total = len(self.acknowledged) + len(self.failures)
        return "\n".join([f"{len(self.failures)} of {total} writes failed", *self.failures[:20]])

    @property
    def failed_share(self):
        return len(self.failures) / (len(self.acknowledged) + len(self.failures))

    def _keep_writing(self):
        with ThreadPoolExecutor(100) as pool:
            for number in itertools.count():
                pool.submit(self._write, f"probe-{self._prefix}-{number}")
                if self._ended.wait(self._pause):
                    return

    def _write(self, name):
        began = time.strftime("%T")
        try:
            reply = self._client.post("/api/v1/namespaces/default/configmaps", json={"metadata": {"name": name}})
        except (httpx.HTTPError, OSError) as error:
            self.failures.append(f"{began}: {error!r}")
        else:
            if reply.status_code == 201:
                self.acknowledged.add(name)
            else:
                self.failures.append(f"{began}: {reply.status_code} {reply.text[:200]}")
