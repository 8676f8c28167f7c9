"""One run that is stopped where a chooser says, in the way that it says."""

import json
import os
import resource
import signal
import socketserver
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.stack import eventually

KILLS = ("kill engine", "kill provider")
WAYS = (*KILLS, "ctrl-c", "cut", "power", "full disk")
HOOK = Path(__file__).with_name("hook.py")


class Point(NamedTuple):
    side: str
    kind: str
    host: str | None

    def __str__(self):
        return f"{self.side} {self.kind}" + (f" on {self.host}" if self.host else "")


class Stop(NamedTuple):
    way: str
    host: str
    delay: float = 0


class Run:
    """`chooser` has `planned(points)`, `wants(point)` and `stop_at(point)`. `look` checks what must always hold."""

    def __init__(self, stack, chooser, look, excuse):
        self._stack, self._chooser, self._look, self._excuse = stack, chooser, look, excuse
        self._alone, self._deciding = threading.Lock(), threading.Lock()
        self._full, self._timers, self._errors, self._ending = [], [], [], False
        self.stops = []

    def __call__(self, command, fault=None):
        """Whether it succeeded."""
        serve, address = self._serve, f"{self._stack.network}.1"

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                serve(self.rfile, self.wfile)

        with socketserver.ThreadingTCPServer((address, 0), Handler) as server:
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            variables = {"SOAK_ADDRESS": address, "SOAK_PORT": str(server.server_address[1])}
            self._process = self._stack.start(*command, inject=HOOK, SOAK_FAULT=str(fault or ""), **variables)
            try:
                self.said = self._stack.finish(self._process)
            finally:
                server.shutdown()
        with self._deciding:
            self._ending = True
        self._mend()
        if self._errors:
            raise self._errors[0]
        self._look()
        return self._process.returncode == 0

    def _serve(self, reader, writer):
        def go_on():
            writer.write(json.dumps([self._full, sorted(self._stack.off - self._stack.dead)]).encode() + b"\n")

        with suppress(OSError, json.JSONDecodeError), ExitStack() as held:
            message = json.loads(reader.readline())
            if "plan" in message:
                self._chooser.planned(Point(side, *step) for step in message["plan"] for side in ("before", "after"))
                return go_on()
            before, after = (Point(side, *message["step"]) for side in ("before", "after"))
            # Otherwise other hosts would pass their points while this one is being stopped.
            if before.host and (self._chooser.wants(before) or self._chooser.wants(after)):
                held.enter_context(self._alone)
            for point in (before, after):
                if self._at(point, message["pid"]):
                    return reader.read()
                go_on()
                message = json.loads(reader.readline() if point is before else "{}")
        return None

    def _at(self, point, pid):
        """Whether the run is dying."""
        with self._deciding:
            if self.stops and self.stops[-1][1].way in KILLS and not self.stops[-1][1].delay:
                return True
            try:
                self._look()
            except AssertionError as error:
                self._errors.append(AssertionError(f"{point}: {error}"))
            if self._ending or not (stop := self._chooser.stop_at(point)):
                return False
            self.stops.append((point, stop))
            # A run that outlives a stop is stopped again at its next point, so that none slips by.
            self._ending = bool(stop.delay)
            if stop.delay:
                self._timers.append(threading.Timer(stop.delay, self._do, (stop, pid)))
                self._timers[-1].start()
                return False
            self._do(stop, pid)
            return stop.way in KILLS

    def _do(self, stop, provider):
        if self._process.poll() is not None:
            return
        if stop.way in KILLS:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid if stop.way == "kill engine" else provider, signal.SIGKILL)
        elif stop.way == "ctrl-c":
            os.killpg(self._process.pid, signal.SIGINT)
            time.sleep(0.3)
        elif stop.way == "cut":
            self._stack.sshds[stop.host].stop()
            self._stack.sshds[stop.host].start()
        elif stop.way == "power":
            self._excuse(stop.host)
            self._stack.power_off(stop.host)
        else:
            self._excuse(stop.host)
            self._full.append(stop.host)

    def _mend(self):
        """What an operator would do: power, room, and `pulumi cancel`."""
        for timer in self._timers:
            timer.join()
        eventually(lambda: not self._stack.strays(), 30)
        self._stack.end_strays()
        for name in self._stack.off - self._stack.dead:
            self._stack.power_on(name)
        for name in self._full:
            for pid in self._stack.pids(name).values():
                with suppress(ProcessLookupError):
                    resource.prlimit(pid, resource.RLIMIT_FSIZE, resource.getrlimit(resource.RLIMIT_FSIZE))
        if any(path.is_file() for path in (self._stack.folder / "state/.pulumi/locks").rglob("*")):
            self._stack.read("pulumi", "cancel", "--yes")
