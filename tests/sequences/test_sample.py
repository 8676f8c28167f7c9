"""A short seeded sequence, and proof that its witnesses can fail. `make sequences` runs for an hour."""

import os
from collections import Counter

import pytest

from tests.sequences.cluster import Cluster
from tests.sequences.sequence import Sequence
from tests.sequences.witnesses import SECRETS

SEED = os.environ.get("SEQUENCE_SEED", "9")
ROUNDS = 4

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = Cluster(tmp_path_factory.mktemp("stack"))
    yield stack
    stack.close()


@pytest.fixture(scope="module")
def sequence(stack):
    return Sequence(stack, f"{SEED} 1", Counter())


def test_the_guarantees_hold_through_a_random_sequence(sequence):
    for _ in range(1 + ROUNDS):
        sequence.round()


def test_a_lost_secret_is_caught(stack, sequence):
    stack.api(stack.names("master")[0]).delete(f"{SECRETS}/witness-0").raise_for_status()
    with pytest.raises(AssertionError, match="does not serve every Secret"):
        sequence.witnesses.check()
