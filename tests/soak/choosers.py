"""Where runs are stopped, and how."""

from .run import KILLS, WAYS, Stop


class Nowhere:
    def __init__(self, stack, random):
        self._stack, self._random = stack, random

    def planned(self, points):
        pass

    def wants(self, point):
        return False

    def stop_at(self, point):
        return self._stop(point) if self.wants(point) else None

    def _stop(self, point, ways=KILLS, delay=0):
        up = sorted(name for name in self._stack.living if name not in self._stack.off)
        host = point.host if point.host in up else self._random.choice(up) if up else None
        return Stop(self._random.choice(ways if host else KILLS), host, delay)


class Everywhere(Nowhere):
    """At each point once."""

    def __init__(self, stack, random, covered, seen, ways):
        super().__init__(stack, random)
        self._covered, self._seen, self._ways = covered, seen, ways

    def planned(self, points):
        self._seen.update(map(str, points))

    def wants(self, point):
        return str(point) not in self._covered

    def stop_at(self, point):
        if not self.wants(point):
            return None
        stop = self._stop(point, self._ways)
        self._covered[str(point)] = stop.way
        return stop


class Once(Nowhere):
    def __init__(self, stack, random, side, kind, ways=KILLS):
        super().__init__(stack, random)
        self._where, self._ways = (side, kind), ways

    def wants(self, point):
        return (point.side, point.kind) == self._where

    def stop_at(self, point):
        if not self.wants(point):
            return None
        self._where = None
        return self._stop(point, self._ways)


class AtRandom(Nowhere):
    """Some time into a step, so that runs also die inside steps and between plans."""

    def __init__(self, stack, random, stops, ways=WAYS, chance=0.2):
        super().__init__(stack, random)
        self._left, self._ways, self._chance = stops, ways, chance

    def stop_at(self, point):
        if not self._left or point.side == "after" or self._random.random() > self._chance:
            return None
        self._left -= 1
        return self._stop(point, self._ways, delay=0.005 * 400 ** self._random.random())
