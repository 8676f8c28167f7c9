"""One cluster's life, in rounds: some edits and faults, `pulumi up` until it gets through, and then the checks."""

import re
from random import Random

from tests.soak.choosers import AtRandom
from tests.soak.run import KILLS, WAYS, Run
from tests.support.stack import gist
from tests.support.witness import MANAGER, SCHEDULER

from .edits import EDITS, add_members
from .faults import FAULTS, remember_files
from .guarantees import DespiteFaults
from .witnesses import Witnesses

# How many edits and faults a round has, and how often its runs are stopped.
SHAPES = {(1, 0): 4, (2, 0): 2, (0, 1): 3, (1, 1): 4, (2, 1): 1}
STOPS = {0: 3, 1: 4, 2: 2, 3: 1}
LOST_LEASE = re.compile(r"leader ?election lost", re.IGNORECASE)


def draw(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


class Sequence:
    """The seed fixes every edit and fault. It fixes the stops as far as steps come in the same order."""

    def __init__(self, stack, seed, counts, tell=print):
        self._stack, self._seed, self._counts, self._tell = stack, seed, counts, tell
        self.witnesses, self._acknowledged = Witnesses(stack), set()
        self.rounds = 0

    def round(self):
        """The first installs the cluster."""
        stack, random = self._stack, Random(f"{self._seed} {self.rounds}")
        edits, faults = draw(random, SHAPES) if self.rounds else (0, 0)
        stops = draw(random, STOPS)
        with DespiteFaults(stack, self._acknowledged) as guarantees:
            stack.begin_round(guarantees.excuse)
            if not self.rounds:
                if random.random() < 0.5:
                    add_members(stack, random)
                self._tell(f"install {', '.join(stack.listed())}")
            for sort, choices, count in (("edit", EDITS, edits), ("fault", FAULTS, faults)):
                for _ in range(count):
                    self._act(sort, choices, random)
            self._converge(guarantees, _Stops(stack, Random(random.random()), stops))
            guarantees.converged()
        self.witnesses.check()
        remember_files(stack)
        self.rounds += 1
        self._counts["rounds"] += 1

    def _act(self, sort, choices, random):
        while not (text := (action := draw(random, choices))(self._stack, random)):
            pass
        self._counts[f"{sort}: {action.__name__.replace('_', ' ')}"] += 1
        self._tell(f"{sort}: {text}")

    def _converge(self, guarantees, chooser):
        lost_leases = 0
        while True:
            run = Run(self._stack, chooser, guarantees.look, guarantees.excuse)
            try:
                succeeded = run(self._stack.command("up"))
            finally:
                self._counts["runs"] += 1
                for point, stop in run.stops:
                    self._counts[f"stop: {stop.way}"] += 1
                    where = "" if stop.way in (*KILLS, "ctrl-c") else f" on {stop.host}"
                    self._tell(f"stop: {stop.way}{where}, {stop.delay:.3f} s into {str(point).partition(' ')[2]}")
            guarantees.run_ended()
            guarantees.whole_files()
            if any(not succeeded or stop.way != "cut" for _, stop in run.stops):
                continue
            if not succeeded:
                assert self._put_back_what_it_names(run.said), f"it does not converge:\n{gist(run.said)}"
            elif self._has_lost_a_lease():
                lost_leases += 1
                assert lost_leases < 3, "a controller keeps losing its lease"
            else:
                return

    def _put_back_what_it_names(self, said):
        """A run may name a damaged file of ours instead of mending it. The operator then has a good copy."""
        named = [path for path in self._stack.harmed if path.name in gist(said)]
        for path in named:
            path.write_bytes(self._stack.harmed.pop(path)[1])
            self._counts["files that were named, not mended"] += 1
            self._tell(f"it refuses, and names {path.name}, which is put back")
        return bool(named)

    def _has_lost_a_lease(self):
        """A controller exits when etcd or its API server is away for long, and a folder has no systemd to start it."""
        stack = self._stack
        down = [(name, service) for name in stack.names("master") for service in (MANAGER, SCHEDULER)]
        down = [key for key in down if key not in stack.pids()]
        logs = (stack.path(name, f"/var/log/{service}.log") for name, service in down)
        lost = any(log.exists() and LOST_LEASE.search(log.read_text(errors="replace")) for log in logs)
        if lost:
            self._counts["runs again for a lost lease"] += 1
            self._tell("a controller has lost its lease, so it runs again")
        return lost


class _Stops(AtRandom):
    def __init__(self, stack, random, stops):
        super().__init__(stack, random, stops, WAYS, chance=0.25)

    def stop_at(self, point):
        stop = super().stop_at(point)
        # With under three members a restart takes the quorum away, and a cut can end it between its stop and its start.
        few = min(len(self._stack.names("etcd")), sum("etcd" in roles for roles in self._stack.applied.values())) < 3
        if stop and stop.way == "cut" and few:
            self._stack.strike(stop.host)
        return stop
