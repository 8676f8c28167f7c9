"""A TCP relay on loopback that can be cut, stalled and slowed.

with Relay(server.address, server.port, latency=0.05) as relay:
    server.trust(relay.address, relay.port)
"""

import queue
import socket
import threading
import time
from contextlib import suppress


class Relay:
    """Listens on `address`, by default the target's. `latency` is added to each round trip, in seconds."""

    def __init__(self, target_address, target_port, *, address=None, latency=0.0):
        self.latency = latency
        self.connections = 0
        self._target = (target_address, target_port)
        self._listener = socket.create_server((address or target_address, 0))
        self.address, self.port = self._listener.getsockname()
        self._sockets = set()
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        _background(self._accept)

    def cut(self):
        """Breaks every connection, and each new one until `restore`."""
        self._is_cut = True
        for end in list(self._sockets):
            _shut(end, socket.SHUT_RDWR)

    def stall(self):
        """Holds everything back, with no sign to either side, until `restore`."""
        self._flowing.clear()

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        _shut(self._listener, socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
        self._flowing.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                _background(self._serve, near)

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            self._sockets |= {near, far}
            if not self._is_cut:
                back = _background(self._carry, far, near)
                self._carry(near, far)
                back.join()
            self._sockets -= {near, far}

    def _carry(self, source, sink):
        """Reads ahead of delivery, so that latency does not limit throughput."""
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        in_flight = queue.Queue(maxsize=256)
        delivery = _background(self._deliver, in_flight, sink)
        with suppress(OSError):
            while data := source.recv(1 << 18):
                in_flight.put((time.monotonic() + self.latency / 2, data))
        in_flight.put(None)
        delivery.join()

    def _deliver(self, in_flight, sink):
        for due, data in iter(in_flight.get, None):
            time.sleep(max(0, due - time.monotonic()))
            self._flowing.wait()
            with suppress(OSError):
                sink.sendall(data)
        self._flowing.wait()
        _shut(sink, socket.SHUT_WR)


def _background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def _shut(end, how):
    with suppress(OSError):
        end.shutdown(how)
