"""Settings and certificates for the tests to vary."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pulumi_slipway.config import resolve
from pulumi_slipway.errors import Refusal

PROJECT = Path(__file__).parents[2]
NOWHERE = Path("/nonexistent/project")
MINIMAL = """\
config:
  slipway:kubernetes: 1.34.3
  slipway:hosts:
    - {name: m1, address: 192.0.2.1, roles: [master, etcd]}
"""


def host(number=1, *roles, **more):
    return {"name": f"m{number}", "address": f"192.0.2.{number}", "roles": list(roles or ("master", "etcd"))} | more


def settings(base=NOWHERE, **raw):
    return resolve({"kubernetes": "1.34.3", "hosts": [host()]} | raw, base)


def errors(base=NOWHERE, **raw):
    with pytest.raises(Refusal) as refusal:
        settings(base, **raw)
    return list(refusal.value.findings)


class Issued(NamedTuple):
    certificate: x509.Certificate
    private: object

    @property
    def cert(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def key(self):
        return self.key_as().decode()

    @property
    def pair(self):
        return {"cert": self.cert, "key": self.key}

    def key_as(self, encoding="PEM", form="PKCS8", password=None):
        encryption = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
        return self.private.private_bytes(
            getattr(serialization.Encoding, encoding), getattr(serialization.PrivateFormat, form), encryption
        )


def issue(name, *, by=None, ca=True, names=(), days=(-1, 30), key=None, extension=None):
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    start, end = (datetime.now(UTC) + timedelta(days=offset) for offset in days)
    issuer = by.certificate.subject if by else subject
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), start, end)
    builder = builder.add_extension(x509.BasicConstraints(ca, None), critical=True)
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=False)
    if extension:
        builder = builder.add_extension(extension, critical=True)
    return Issued(builder.sign(by.private if by else key, hashes.SHA256()), key)
