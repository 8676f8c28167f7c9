from contextlib import ExitStack

import pytest

from tests.vm.bed import Bed
from tests.vm.guests import GuestStack


@pytest.fixture(scope="module")
def new_guest_stack(tmp_path_factory):
    """Makes a `GuestStack` on a bed that a file's tests share, in their order."""
    with ExitStack() as cleanup:
        bed = cleanup.enter_context(Bed())

        def make(roles, **config):
            stack = GuestStack(tmp_path_factory.mktemp("stack"), bed, roles, **config)
            cleanup.callback(stack.close)
            return stack

        yield make
