import pytest

from tests.support.stack import Stack


def _stacks(tmp_path_factory):
    made = []

    def make(*masters, **config):
        made.append(Stack(tmp_path_factory.mktemp("stack"), *masters, **config))
        return made[-1]

    yield make
    for stack in made:
        stack.close()


@pytest.fixture
def new_stack(tmp_path_factory):
    """Makes a `Stack`, whose processes end with the test."""
    yield from _stacks(tmp_path_factory)


@pytest.fixture(scope="module")
def new_shared_stack(tmp_path_factory):
    """The same, for a cluster that a file's tests share. They run in one process, in their order."""
    yield from _stacks(tmp_path_factory)
