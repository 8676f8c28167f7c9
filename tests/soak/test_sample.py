"""A seeded sample of the matrix, and proof that it can fail. `make soak` runs the whole.

The tests are one story: they share a cluster, and run in their order.
"""

import os
from pathlib import Path
from random import Random

import pytest

from tests.soak.chain import chain
from tests.soak.choosers import AtRandom, Once
from tests.soak.run import KILLS
from tests.soak.scenarios import Add, Destroy, Flag, Install, Scenario, SshStack, Upgrade
from tests.support.stack import eventually
from tests.support.witness import API, MANAGER

pytestmark = pytest.mark.cluster

SEED = os.environ.get("SOAK_SEED", "1")
FAULTS = Path(__file__).with_name("faults")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = SshStack(tmp_path_factory.mktemp("stack"), "m1")
    yield stack
    stack.close()


def test_a_first_install_that_was_killed_can_be_destroyed(stack):
    with pytest.raises(InterruptedError):
        chain(stack, Install(), Once(stack, Random(SEED), "after", "await quorum", ["kill engine"]), tell=give_up)
    assert stack.pids()
    stack.destroy()
    assert not stack.pids() and list(stack.path("m1").glob("var/lib/slipway/aside/*/var/lib/etcd/member"))


def give_up(_):
    raise InterruptedError


def test_a_first_install_that_is_killed_once_etcd_answers_keeps_its_identity(stack):
    assert chain(stack, Install(), Once(stack, Random(SEED), "after", "await quorum"))


def test_a_controller_that_gives_up_on_its_starting_api_server_is_started_again(stack):
    stack.kill("m1", API, MANAGER)
    process = stack.start(*stack.command("up"))
    eventually(lambda: ("m1", MANAGER) in stack.pids(), 120)
    stack.kill("m1", MANAGER)
    said = stack.finish(process)
    assert process.returncode == 0 and ("m1", MANAGER) in stack.pids(), said


def test_a_member_that_has_run_the_new_version_is_never_held_to_the_old(stack):
    definition = stack.path("m1", "/var/lib/slipway/services/etcd")
    old = definition.read_text()
    with pytest.raises(InterruptedError):
        chain(stack, Upgrade(), Once(stack, Random(SEED), "after", "await service (etcd)", ["power"]), tell=give_up)
    said = stack.preview()
    assert "m1: start etcd" in said and "services/etcd" not in said
    # As a rollback would leave it.
    definition.write_text(old)
    stack.up()
    assert stack.etcd("m1", "maintenance/status")["version"] == stack.config["etcd"]


def test_a_join_is_stopped_at_random(stack):
    chooser = AtRandom(stack, Random(SEED), 4, (*KILLS, "ctrl-c", "cut"), chance=0.3)
    assert chain(stack, Add("e1", "e2"), chooser)


def test_a_run_that_is_killed_waiting_on_a_bad_flag_is_mended_by_taking_it_back(stack):
    stack.config["flags"] = {"apiserver": {"no-such-flag": 1}}
    with pytest.raises(InterruptedError):
        chain(stack, Scenario(), Once(stack, Random(SEED), "before", "await service", ["kill engine"]), tell=give_up)
    del stack.config["flags"]
    assert not chain(stack, Scenario(), Once(stack, Random(SEED), None, None))


@pytest.mark.parametrize(
    ("fault", "scenario", "where", "finding"),
    [
        ("write_in_place", Flag(), ("before", "define service", ["full disk"]), "is half written"),
        ("forgotten_restart", Flag(), ("after", "define service"), "owes a restart"),
        ("join_without_looking", Add("e3"), ("after", "add learner"), "Peer URLs already exists"),
    ],
    ids=lambda value: value if isinstance(value, str) and "_" in value else "",
)
def test_a_planted_fault_is_caught(stack, fault, scenario, where, finding):
    with pytest.raises(AssertionError, match=finding):
        chain(stack, scenario, Once(stack, Random(SEED), *where), fault=FAULTS / f"{fault}.py")
    assert not chain(stack, Scenario(), Once(stack, Random(SEED), None, None))


def test_a_host_that_is_lost_between_two_plans_of_a_destroy_is_not_taken_for_done(stack):
    assert chain(stack, Destroy(), Once(stack, Random(SEED), "after", "remove certificates", ["power"]))
