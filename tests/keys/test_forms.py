"""A CA in the forms that OpenSSL and Windows hand it out in."""

import base64

import pytest

from tests.config.samples import errors, settings
from tests.keys.shapes import below_root, openssl

CA = below_root()
CHAIN = CA.pair["cert"].encode()


def p7b(folder, *options):
    (folder / "chain.pem").write_bytes(CHAIN)
    return openssl("crl2pkcs7", "-nocrl", "-certfile", folder / "chain.pem", *options)


def trusted(text):
    return openssl("x509", "-trustout", "-addtrust", "serverAuth", "-setalias", "corp", given=text.encode())


def given(folder, cert=CHAIN, key=None):
    (folder / "cert").write_bytes(cert)
    (folder / "key").write_bytes(key or CA.key.encode())
    return {"certificates": {"authority": {"cert": "cert", "key": "key"}}}


READ = {
    "P7B": p7b,
    "P7B in DER": lambda folder: p7b(folder, "-outform", "DER"),
    "P7B from Windows": lambda folder: p7b(folder).replace(b"PKCS7", b"CERTIFICATE").replace(b"\n", b"\r\n"),
    "CMS": lambda folder: p7b(folder).replace(b"PKCS7", b"CMS"),
    "trusted": lambda _: trusted(CA.cert) + trusted(CA.above),
    "trusted and plain": lambda _: CA.cert.encode() + trusted(CA.above),
    "the old label": lambda _: CHAIN.replace(b" CERTIFICATE", b" X509 CERTIFICATE"),
    "with its text": lambda _: openssl("x509", "-text", given=CA.cert.encode()) + CA.above.encode(),
}


@pytest.mark.parametrize("form", READ)
def test_a_chain_is_read(tmp_path, form):
    assert settings(tmp_path, **given(tmp_path, READ[form](tmp_path))).certificates.authority.cert == CHAIN.decode()


def test_der_is_read(tmp_path):
    cert, key = (
        openssl(tool, "-outform", "DER", given=text.encode()) for tool, text in (("x509", CA.cert), ("pkey", CA.key))
    )
    assert settings(tmp_path, **given(tmp_path, cert, key)) == settings(certificates={"authority": CA.alone.pair})


def pfx(folder):
    (folder / "both.pem").write_text(CA.key + CA.cert)
    return openssl("pkcs12", "-export", "-in", folder / "both.pem", "-passout", "pass:x")


NAMED = {
    "PKCS #12": pfx,
    "certificate request": lambda _: openssl(
        "req", "-new", "-key", "/dev/stdin", "-subj", "/CN=a", given=CA.key.encode()
    ),
    "a public key": lambda _: openssl("pkey", "-pubout", given=CA.key.encode()),
    "base64 with no BEGIN line": lambda _: base64.b64encode(CHAIN),
    "Java key store": lambda _: b"\xfe\xed\xfe\xed\x00\x00\x00\x02",
    "cut short": lambda folder: p7b(folder)[:-99],
    "binary (DER)": lambda folder: p7b(folder, "-outform", "DER")[:-99],
}


@pytest.mark.parametrize("form", NAMED)
def test_any_other_form_is_named(tmp_path, form):
    [error] = errors(tmp_path, **given(tmp_path, NAMED[form](tmp_path)))
    assert error.startswith("slipway:certificates.authority.cert: ") and form in error


def test_a_key_in_another_form_is_named(tmp_path):
    locked = openssl("pkcs8", "-topk8", "-outform", "DER", "-passout", "pass:x", given=CA.key.encode())
    assert "is encrypted" in errors(tmp_path, **given(tmp_path, key=locked))[0]
    assert "openssl pkcs12 -nocerts" in errors(tmp_path, **given(tmp_path, key=pfx(tmp_path)))[0]
