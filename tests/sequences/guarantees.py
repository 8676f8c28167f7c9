"""The matrix's guarantees, for a cluster that the test itself has harmed."""

from contextlib import suppress

from tests.soak.guarantees import Guarantees


class DespiteFaults(Guarantees):
    """`acknowledged` gathers the probe's writes over the cluster's whole life."""

    def __init__(self, stack, acknowledged):
        super().__init__(stack, continuous=True)
        self._acknowledged, self._struck = acknowledged, set()

    def excuse(self, name):
        """Until the run has ended, since a member may start and then crash on a full disk or on damaged data."""
        self._struck.add(name)
        super().excuse(name)

    def run_ended(self):
        self._struck.clear()

    def look(self):
        for name in list(self._struck):
            super().excuse(name)
        super().look()

    def _files(self, pattern):
        for path in (path for name in self._stack.living for path in self._stack.path(name).glob(pattern)):
            with suppress(FileNotFoundError, IsADirectoryError):
                if not path.name.startswith(".") and path.suffix != ".crl":
                    text = path.read_bytes()
                    if text != self._stack.harmed.get(path, [None])[0]:
                        assert text.endswith(b"\n"), f"{path} is half written"
                        yield text

    def converged(self):
        self._acknowledged |= set(self._probe.acknowledged)
        super().converged()
        for name in self._stack.names("master"):
            assert self._acknowledged <= self._stack.objects(name), "a write of an earlier round is lost"
