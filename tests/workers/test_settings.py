import json

import pytest
from pulumi_slipway.config import Settings
from pulumi_slipway.config.masking import masked
from pulumi_slipway.errors import Refusal

from tests.support import model


@pytest.mark.parametrize(
    ("host", "raw", "said"),
    [
        ({"root": "/srv/w1"}, {}, "hosts[1].roles: a host with a root can't be a worker"),
        ({"root": "/srv/w1", "connection": "local", "roles": ["master", "worker"]}, {}, "can't be a worker"),
        ({"roles": ["client"], "labels": {"a": "b"}}, {}, "labels: is for workers only"),
        ({"labels": {"a b": "c"}}, {}, "'a b' is not a key"),
        ({"labels": {"a": "-b"}}, {}, "'-b' is not a value"),
        ({"labels": {"kubernetes.io/hostname": "x"}}, {}, "the kubelet sets kubernetes.io/hostname"),
        ({"labels": {"slipway/worker": "no"}}, {}, "Slipway's own prefix"),
        ({"labels": ["a=b"]}, {}, "expected a mapping"),
        ({"taints": ["a=b"]}, {}, "is not a taint"),
        ({"taints": ["a=b:NoShedule"]}, {}, "did you mean NoSchedule?"),
        ({"taints": ["a=b:NoSchedule", "a=c:NoSchedule"]}, {}, "same key and effect"),
        ({"kubernetes": "1.34.4"}, {}, "must not be newer than 1.34.3"),
        ({"kubernetes": "1.30.9"}, {}, "over three minors behind"),
        ({"kubeletConfig": {"serverTLSBootstrap": False}}, {}, "Slipway must own serverTLSBootstrap"),
        ({}, {"kubeletConfig": {"clusterDomain": "x"}}, "use slipway:network.dnsDomain instead"),
        ({}, {"flags": {"kubelet": {"node_ip": "x"}}}, "Slipway must own this flag"),
        ({}, {"upgrade": {"maxUnavailable": "150%"}}, "write it like 2 or 10%"),
        ({}, {"images": {"pause": "pause"}}, "is not an image's full name"),
        ({}, {"network": {"plugin": "flannel"}}, "bridge, none"),
        ({}, {"registries": [{"name": "https://r.example.com"}]}, "leave out the scheme"),
        ({}, {"registries": [{"name": "r.example.com", "username": "me"}]}, "both username and password"),
        ({}, {"registries": [{"name": "docker.io", "mirrors": ["https://a:b@m.example.com"]}]}, "holds a login"),
        ({}, {"registries": [{"name": "r.example.com", "ca": "absent.pem"}]}, "can't read"),
        ({}, {"files": [{"path": "/var/lib/kubelet/config.yaml", "content": ""}]}, "which Slipway owns"),
        (
            {},
            {"hosts": [model.host("m1", address="127.0.0.11", root="/srv/m1"), model.host("w1")]},
            "on a loopback address",
        ),
    ],
)
def test_bad_input_is_named(host, raw, said):
    with pytest.raises(Refusal) as refusal:
        model.settings("m1", model.host("w1", **host), **raw)
    assert said in str(refusal.value)


def test_a_workers_keys_have_one_spelling_and_survive_the_state():
    taints = [{"key": "b", "effect": "NoExecute"}, "a=1:NoSchedule"]
    given = model.settings(
        "m1",
        model.host(
            "w1", labels={"z": 1, "a": None}, taints=taints, kubeletConfig={"clusterDNS": ["::1"]}, kubernetes="v1.31.0"
        ),
    )
    host = given.with_role("worker")[0]
    assert (host.labels, host.taints) == ({"a": "", "z": "1"}, ("a=1:NoSchedule", "b:NoExecute"))
    assert {host: 1}[Settings.from_json(given.to_json()).with_role("worker")[0]]


def test_a_registrys_password_is_never_shown():
    given = model.settings(registries=[{"name": "R.example.com:5000", "username": "me", "password": "sesame"}])
    assert given.registries[0].name == "r.example.com:5000"
    assert "sesame" not in json.dumps(masked(given)) + repr(given)
