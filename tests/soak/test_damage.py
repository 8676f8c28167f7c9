"""A seeded sample of the matrix's part `damage`, and proof that it can fail. `make soak ARGS=damage` runs the whole.

The tests are one story: they share a cluster, and run in their order.
"""

import os
from pathlib import Path

import pytest

from tests.soak.damage.cases import Case, sample
from tests.soak.damage.cluster import Cluster
from tests.soak.damage.judge import judge

SEED = os.environ.get("SOAK_SEED", "1")
FAULTS = Path(__file__).with_name("faults")


@pytest.fixture(scope="module")
def cluster(new_shared_stack):
    cluster = Cluster(new_shared_stack())
    yield cluster
    cluster.drop_copy()


@pytest.mark.parametrize("case", sample(SEED, each=2), ids=str)
def test_damage_is_mended_or_named(cluster, case):
    _, faults = judge(cluster, case)
    assert not faults, "\n".join(faults)


def test_a_planted_fault_is_caught(cluster):
    case = Case("destroy", ("marker",), "empty", "one")
    _, faults = judge(cluster, case, FAULTS / "trust_the_marker.py")
    assert "m1 still runs" in "\n".join(faults)
