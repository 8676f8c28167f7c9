"""A CA is proven before its key enters the state, and one that a cluster runs with is never refused."""

import pytest
from pulumi_slipway.certificates import hosts, proof, x509
from pulumi_slipway.errors import Refusal

from tests.keys import shapes
from tests.keys.paper import Paper
from tests.keys.shapes import BAD, BREAKS, GOOD, NARROW, ROOMY, SUCCESSIONS, below_root, ca
from tests.support.model import host

# Each proof is dozens of TLS handshakes, with a server in memory.
pytestmark = pytest.mark.servers
ONLY_PYTHON_REJECTS = ("no root", "no key usage", "no key ids", "a weak root")


def refusal(paper):
    with pytest.raises(Refusal) as refused:
        paper.make_keys()
    return "\n".join(refused.value.findings)


@pytest.mark.parametrize("shape", GOOD)
def test_a_sound_ca_founds_a_cluster_and_can_be_rotated_to(shape):
    authority = GOOD[shape]()
    for paper in (Paper().ask(authority).up(), Paper().up().ask(authority, 2).up()):
        assert x509.pem(paper.trust.signer.certificate) == authority.cert
        assert paper.make_keys() == []


@pytest.mark.parametrize("shape", BAD)
def test_a_ca_that_some_client_would_reject_is_refused(shape):
    make, cause = BAD[shape]
    authority = make()
    if shape in ONLY_PYTHON_REJECTS:
        founding = Paper().ask(authority)
        founding.make_keys()
        assert cause in "\n".join(proof.warnings(founding.view))
        assert founding.up().ask(make(), 2, trust_from=2).up().trust.active.generation == 2
    else:
        assert cause in refusal(Paper().ask(authority))
    running = Paper().up()
    assert cause in refusal(running.ask(authority, 2)) and cause in refusal(running.ask(authority, 2, trust_from=2))


def test_a_kubelets_names_count():
    paper = Paper().ask(below_root(nameConstraints=ROOMY))
    paper.config["hosts"].append(host("w2", "worker"))
    assert "forbid w2" in refusal(paper)


@pytest.mark.parametrize(
    "shape", ["no root", "no key usage", "no key ids", "narrow names above", "a weak root", "a required policy"]
)
def test_the_ca_that_a_cluster_runs_with_is_not_refused(shape):
    paper = Paper().ask(BAD[shape][0]()).up_unproven()
    assert paper.make_keys() == [] and proof.findings(paper.view) == []
    paper.config["hosts"] += [host("m2"), host("w2", "worker")]
    assert paper.up().make_keys() == []
    assert paper.ask(None, 2, trust_from=2).up().trust.active.generation == 2


@pytest.mark.parametrize("succession", SUCCESSIONS)
def test_a_rotation_that_keeps_old_credentials_is_allowed(succession):
    paper = Paper()
    for generation, authority in enumerate(SUCCESSIONS[succession](), 1):
        assert len(paper.ask(authority, generation).up().trust.trusted) == generation


@pytest.mark.parametrize("succession", BREAKS)
def test_a_rotation_that_ends_old_credentials_must_say_so(succession):
    old, new = BREAKS[succession]()
    paper = Paper().ask(old).up()
    said = refusal(paper.ask(new, 2))
    assert "kubeconfigs of generation 1 would stop working" in said
    if new and new.key == old.key:
        assert "or with a new key" in said
        new = ca("own")
    else:
        assert "set trustFrom to 2" in said
    assert [key.generation for key in paper.ask(new, 2, trust_from=2).up().trust.trusted] == [2]


@pytest.mark.parametrize("name", [None, "own", "renamed"])
def test_a_generation_whose_key_stays_is_not_retired(name):
    old = ca("own")
    paper = Paper().ask(old).up()
    assert "has the same key" in refusal(paper.ask(ca(name, key=old.key) if name else old, 2, trust_from=2))
    assert [key.generation for key in paper.ask(ca("next"), 2, trust_from=2).up().trust.trusted] == [2]


@pytest.mark.parametrize("passes", [1, 2])
def test_a_cluster_half_way_to_retiring_a_key_that_stays_has_ways_on(passes):
    own = ca("own")
    paper = Paper().ask(own).up().ask(own, 2, trust_from=2).up_unproven(passes)
    said = refusal(paper)
    assert "set generation and trustFrom to 3" in said and "set trustFrom back to 1" in said
    assert paper.ask(own, 2).make_keys() == []
    assert [key.generation for key in paper.ask(ca("next"), 3, trust_from=3).up().trust.trusted] == [3]


def test_a_cluster_that_has_retired_a_generation_whose_key_stays_is_not_refused():
    own = ca("own")
    assert Paper().ask(own).up().ask(own, 2, trust_from=2).up_unproven().make_keys() == []


def test_a_ca_may_come_back_within_a_generation():
    first, second = ca("first"), ca("second")
    paper = Paper().ask(first).up().ask(second).up().ask(first).up()
    assert x509.pem(paper.trust.signer.certificate) == first.cert and len(paper.trust.trusted) == 2


EDITS = {
    "api.example.org": lambda config: config["certificates"].update(extraNames=["api.example.org"]),
    "lb.example.org": lambda config: config.update(endpoint="lb.example.org"),
    "192.0.2.7": lambda config: config.update(endpoint="192.0.2.7"),
    "m3": lambda config: config["hosts"].append(host("m3")),
    "w2": lambda config: config["hosts"].append(host("w2", "worker")),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_later_name_outside_the_constraints_is_refused(name):
    authority = below_root(nameConstraints=ROOMY)
    paper = Paper().ask(authority).up()
    paper.config["certificates"]["extraNames"] = ["api.corp.example.com"]
    paper.up()
    EDITS[name](paper.config)
    assert f"forbid {name}" in refusal(paper)
    # The CA stays in use when the setting goes.
    assert f"forbid {name}" in refusal(paper.ask(None))


def test_the_constraints_of_an_old_ca_hold_for_as_long_as_it_is_trusted():
    paper = Paper().ask(below_root(nameConstraints=ROOMY)).up().ask(None, 2).up()
    EDITS["api.example.org"](paper.config)
    assert "forbid api.example.org" in refusal(paper)
    assert paper.ask(None, 2, trust_from=2).make_keys() == []


def test_an_endpoint_that_broke_the_certificate_can_be_taken_back():
    paper = Paper().ask(below_root(nameConstraints=ROOMY)).up()
    paper.config["endpoint"] = "lb.example.org"
    paper.up_unproven()
    assert "forbid lb.example.org" in refusal(paper)
    del paper.config["endpoint"]
    served = paper.up().files["198.51.100.1"]["/etc/kubernetes/pki/apiserver.crt"]
    assert "lb.example.org" not in x509.subject_of(x509.certificates(served)[0]).names


BACK = "stop trusting the withdrawn authority, and sign with generation 1, restarting in turn"


def leaving(paper):
    return [step.text for step in hosts.plan(paper.view, paper.view.settings.hosts[0])]


@pytest.mark.parametrize(
    ("shape", "way"),
    [
        ("narrow names", (None, 1)),
        ("narrow names", (None, 2)),
        ("servers only", (None, 3)),
        ("servers only", (shapes.root, 2)),
        ("a directory name", (shapes.root, 3)),
    ],
)
def test_a_cluster_that_was_switched_to_a_ca_that_does_not_work_goes_back(shape, way):
    paper = Paper().up().ask(BAD[shape][0](), 2).up_unproven()
    assert "take the rotation back to generation 1" in refusal(paper)
    authority, generation = way
    paper.ask(authority and authority(), generation).make_keys()
    assert leaving(paper) == [BACK]
    assert proof.findings(paper.view) == []


def test_a_cluster_that_was_founded_on_such_a_ca_keeps_etcds():
    paper = Paper().ask(below_root(nameConstraints=NARROW)).up_unproven()
    assert "Supply another CA" in refusal(paper) and "Supply another CA" in refusal(paper.ask(None))
    broken = paper.trust.active
    paper.ask(None, 2).make_keys()
    assert "sign with generation 2" in leaving(paper)[0]
    assert paper.view.goal("authority").material["etcd/ca.crt"] == broken.material["etcd/ca.crt"]


def test_a_ca_that_is_only_trusted_is_dropped_before_the_masters_are_needed():
    paper = Paper().up().ask(BAD["a critical key id"][0](), 2).up_unproven(passes=1)
    assert "as critical" in refusal(paper)
    paper.ask(None).make_keys()
    assert leaving(paper) == [BACK] and proof.findings(paper.view) == []
