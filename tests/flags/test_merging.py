"""An operator's value extends the defaults that safety or credentials rest on."""

import random

import pytest
from pulumi_slipway.core import commands
from pulumi_slipway.host.services import Service, manager
from pulumi_slipway.host.services.model import Container

from tests.flags.clusters import (
    DEFAULT_ISSUER,
    MASTER,
    blank,
    command_line,
    edited,
    rebuilt,
    refusals,
    released,
    running,
    settings,
)

A, B = "https://a.example.com", "https://b.example.com"
ISSUER, AUDIENCES = "service-account-issuer", "api-audiences"
KEYS = {"apiserver": "apiserver", "controller_manager": "controllerManager", "scheduler": "scheduler"}
MERGED = [
    ("apiserver", "authorization-mode", "Webhook", "Node,RBAC,Webhook"),
    ("apiserver", "authorization-mode", "Node,Webhook,RBAC", "Node,Webhook,RBAC"),
    ("apiserver", "requestheader-allowed-names", "mine", "front-proxy-client,mine"),
    ("apiserver", "requestheader-allowed-names", "", "front-proxy-client"),
    ("apiserver", "requestheader-username-headers", ["X-A", "X-B"], "X-Remote-User,X-A,X-B"),
    ("apiserver", AUDIENCES, "vault", f"vault,{DEFAULT_ISSUER}"),
    ("controller_manager", "controllers", "*,-ttl", "bootstrapsigner,tokencleaner,*,-ttl"),
    ("controller_manager", "controllers", "-ttl", "*,bootstrapsigner,tokencleaner,-ttl"),
    ("controller_manager", "controllers", "*,-token-cleaner-controller", "bootstrapsigner,*,-token-cleaner-controller"),
    ("controller_manager", "controllers", "tokencleaner", "*,bootstrapsigner,tokencleaner"),
    ("scheduler", "authorization-always-allow-paths", "/metrics", "/healthz,/readyz,/livez,/metrics"),
]


def api(cluster=None, **flags):
    raw = {"flags": {"apiserver": flags}}
    return edited(cluster, **raw) if cluster else blank(**raw)


@pytest.mark.parametrize(("program", "flag", "value", "merged"), MERGED)
def test_a_new_value_is_merged_and_stays_so(program, flag, value, merged):
    cluster = edited(running(), flags={KEYS[program]: {flag: value}})
    assert refusals(cluster) == []
    for moment in (cluster, cluster.applied(), rebuilt(cluster.applied())):
        assert command_line(moment, program)[flag] == (merged,)


@pytest.mark.parametrize(("program", "flag", "value"), [*(row[:3] for row in MERGED), ("apiserver", ISSUER, A)])
def test_a_cluster_that_runs_with_a_value_is_not_restarted_for_it(program, flag, value):
    cluster = released(flags={KEYS[program]: {flag: value}})
    for moment in (cluster, cluster.applied()):
        assert list(command_line(moment, program)[flag]) == (value if isinstance(value, list) else [value])
        assert refusals(moment) == []


def test_a_list_of_controllers_means_just_those():
    cluster = blank(flags={"controllerManager": {"controllers": "namespace-controller,ttl"}})
    assert command_line(cluster, "controller_manager")["controllers"] == ("namespace-controller,ttl",)


def test_node_restriction_is_on_unless_it_is_disabled_by_name():
    pull = {"enable-admission-plugins": "AlwaysPullImages"}
    old = released(flags={"apiserver": pull})
    for cluster in (api(**pull), old):
        assert command_line(cluster)["enable-admission-plugins"] == ("NodeRestriction,AlwaysPullImages",)
    off = {"disable-admission-plugins": "NodeRestriction"}
    as_it_runs = commands.proven(old.view, "master", "kube-apiserver")[0].flags
    assert command_line(api(old, **pull, **off)) == as_it_runs
    assert not {"enable-admission-plugins", "disable-admission-plugins"} & command_line(api(**off)).keys()


def test_an_authorization_file_takes_the_place_of_the_modes():
    assert "authorization-mode" not in command_line(api(**{"authorization-config": "/a"}))


def test_the_issuers_of_tokens_in_use_go_only_by_an_explicit_word():
    cluster = api(running(), **{ISSUER: A})
    assert (command_line(cluster)[ISSUER], refusals(cluster)) == ((A, DEFAULT_ISSUER), [])
    cluster = cluster.applied()
    for moment in (cluster, rebuilt(cluster)):
        for flags in ({ISSUER: B}, {}):
            [finding] = refusals(api(moment, **flags))
            assert "leaves out an issuer" in finding
            assert A not in finding + moment.record.dump().decode()
    cluster = api(cluster, **{ISSUER: [B, f"-{A}", f"-{DEFAULT_ISSUER}"]})
    assert (command_line(cluster)[ISSUER], refusals(cluster)) == ((B,), [])
    cluster = api(cluster.applied(), **{ISSUER: B})
    for moment in (cluster, rebuilt(cluster)):
        assert (command_line(moment)[ISSUER], refusals(moment)) == ((B,), [])


def test_the_audiences_of_tokens_in_use_go_only_by_an_explicit_word():
    cluster = api(running(), **{AUDIENCES: "vault"}).applied()
    [finding] = refusals(api(cluster))
    assert "leaves out an audience" in finding
    back = api(cluster, **{AUDIENCES: "-vault"})
    assert (AUDIENCES in command_line(back), refusals(back)) == (False, [])
    alone = api(cluster, **{AUDIENCES: f"vault,-{DEFAULT_ISSUER}"})
    assert (command_line(alone)[AUDIENCES], refusals(alone)) == (("vault",), [])
    assert command_line(api(alone.applied(), **{AUDIENCES: "vault"}))[AUDIENCES] == ("vault",)


def test_a_new_issuer_that_reached_one_master_can_be_taken_back():
    hosts = [MASTER, {"name": "m2", "address": "198.51.100.2", "roles": ["master"]}]
    begun = edited(running(hosts=hosts), hosts=hosts, flags={"apiserver": {ISSUER: A}}).applied(only="m1")
    assert refusals(edited(begun, hosts=hosts)) == []


@pytest.mark.parametrize("kind", ["unit", "container", "process"])
def test_flags_are_read_back_from_a_definition_unless_it_is_cut_short(kind):
    more = {"root": "/r", "connection": "local"} if kind == "process" else {}
    host, pick = settings(hosts=[MASTER | more]).hosts[0], random.Random(1)
    container = Container("/opt/x", ("/etc",), user="1") if kind == "container" else None
    for _ in range(100):
        values = tuple("".join(pick.choices("a '\"\\%$=#,;é\t\u2028", k=pick.randrange(9))) for _ in range(3))
        service = Service("a", "1", ("/opt/x/a", *(f"--f={value}" for value in values)), container=container)
        text = manager(host).definition(service).content
        assert commands.flags_in(text) == {"f": values}
    for end in range(len(text)):
        assert commands.flags_in(text[:end]) in ({}, {"f": values})
