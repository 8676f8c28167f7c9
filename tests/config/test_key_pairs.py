import textwrap
from itertools import permutations

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding
from pulumi_slipway.config import Settings

from tests.config.samples import errors, issue, settings

ROOT = issue("root")
MIDDLE = issue("middle", by=ROOT, key=rsa.generate_private_key(65537, 2048))
LEAF = issue("leaf", by=MIDDLE, ca=False, names=["Console.example.com", "*.apps.example.com"])
SIGNS_ONLY_DATA = x509.KeyUsage(True, *[False] * 8)


def authority(tmp_path, cert, key):
    for name, content in (("ca.crt", cert), ("ca.key", key)):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"certificates": {"authority": {"cert": "ca.crt", "key": "ca.key"}}}


def test_the_key_picks_the_signer_and_its_chain_follows():
    for bundle in permutations([ROOT.cert, MIDDLE.cert, issue("root").cert]):
        found = settings(certificates={"authority": {"cert": "".join(bundle), "key": MIDDLE.key}})
        assert found.certificates.authority.cert == MIDDLE.cert + ROOT.cert
    assert Settings.from_json(found.to_json()) == found


def test_a_renewed_certificate_wins_over_its_expired_self():
    old = issue("root", key=ROOT.private, days=(-9, -1))
    found = settings(certificates={"authority": {"cert": old.cert + ROOT.cert, "key": ROOT.key}})
    assert found.certificates.authority.cert == ROOT.cert


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.strip,
    "indented": lambda text: textwrap.indent(text, "    "),
    "blank lines": lambda text: text.replace("\n", " \n\n"),
    "openssl's preamble": lambda text: "Bag Attributes\n    friendlyName: é\n" + text,
    "one line": lambda text: text.replace("\n", " "),
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_pem_as_people_save_it(tmp_path, saved):
    clean = settings(certificates={"authority": ROOT.pair})
    cert, key = saved(ROOT.cert), saved(ROOT.key_as(form="TraditionalOpenSSL").decode())
    assert settings(tmp_path, **authority(tmp_path, cert, key)) == clean
    assert settings(certificates={"authority": {"cert": cert, "key": key}}) == clean


def test_one_file_may_hold_both(tmp_path):
    both = ROOT.key + ROOT.cert
    assert settings(tmp_path, **authority(tmp_path, both, both)).certificates.authority.cert == ROOT.cert


BAD = [
    (ROOT.cert, MIDDLE.key, "key", "does not match any certificate in cert (CN=root)"),
    (*LEAF.pair.values(), "cert", "CN=leaf is not a CA"),
    (*issue("old", days=(-9, -1)).pair.values(), "cert", "CN=old expired on"),
    (*issue("new", days=(1, 9)).pair.values(), "cert", "not valid before"),
    (*issue("ca", extension=SIGNS_ONLY_DATA).pair.values(), "cert", "keyCertSign"),
    (ROOT.cert, ROOT.key_as(password=b"x"), "key", "is encrypted"),
    (ROOT.cert, ROOT.key_as(form="TraditionalOpenSSL", password=b"x"), "key", "is encrypted"),
    (ROOT.cert, ROOT.key_as("DER")[:-9], "key", "DER"),
    (ROOT.cert, ROOT.key_as(form="OpenSSH"), "key", "OpenSSH"),
    (ROOT.cert, ROOT._replace(private=ed25519.Ed25519PrivateKey.generate()).key, "key", "must be RSA"),
    (ROOT.certificate.public_bytes(Encoding.DER)[:-9], ROOT.key, "cert", "DER"),
    (ROOT.cert.encode("utf-16"), ROOT.key, "cert", "UTF-16"),
    (MIDDLE.cert + ROOT.cert[:200], MIDDLE.key, "cert", "cut short"),
    (ROOT.key, ROOT.key, "cert", "right way round"),
    ("", ROOT.key, "cert", "no PEM certificate"),
]


@pytest.mark.parametrize(("cert", "key", "field", "cause"), BAD, ids=[row[3] for row in BAD])
def test_a_bad_authority_is_refused_with_the_cause(tmp_path, cert, key, field, cause):
    [error] = errors(tmp_path, **authority(tmp_path, cert, key))
    assert error.startswith(f"slipway:certificates.authority.{field}: ")
    assert cause in error


def test_a_named_certificate_is_put_leaf_first_and_gives_its_own_names():
    pair = {"cert": ROOT.cert + LEAF.cert + MIDDLE.cert, "key": LEAF.key}
    [named] = settings(certificates={"named": [pair]}).certificates.named
    assert named.cert == LEAF.cert + MIDDLE.cert + ROOT.cert
    assert named.names == ("*.apps.example.com", "console.example.com")


def test_a_named_certificate_may_cover_the_endpoint():
    found = settings(endpoint="api.apps.example.com", certificates={"named": [LEAF.pair]})
    assert "*.apps.example.com" in found.certificates.named[0].names


def test_explicit_names_keep_a_wildcard_off_the_endpoint():
    pair = LEAF.pair | {"names": ["web.apps.example.com"]}
    found = settings(endpoint="api.apps.example.com", certificates={"named": [pair]})
    assert found.certificates.named[0].names == ("web.apps.example.com",)


@pytest.mark.parametrize(
    ("offered", "asked", "cause"),
    [
        (["a.example.com", "kubernetes.default.svc"], [], "would take over kubernetes.default.svc,"),
        (["*.default.svc.cluster.local"], [], "would take over kubernetes.default.svc.cluster.local"),
        (["a.example.com"], ["b.example.com"], "not valid for b.example.com"),
        (["a.example.com"], ["192.0.2.1"], "is an address"),
        ([], [], "no DNS name"),
    ],
)
def test_bad_names(offered, asked, cause):
    pair = issue("leaf", ca=False, names=offered).pair | {"names": asked}
    [error] = errors(endpoint="api.example.com", certificates={"named": [pair]})
    assert error.startswith("slipway:certificates.named[0].names: ")
    assert cause in error


def test_two_certificates_for_one_name():
    other = issue("other", ca=False, names=["console.example.com"])
    [error] = errors(certificates={"named": [LEAF.pair, other.pair]})
    assert "named[1].names: duplicate console.example.com" in error
