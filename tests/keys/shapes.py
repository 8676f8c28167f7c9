"""CAs of every shape, made by the openssl command as an operator's are."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOUND = {
    "basicConstraints": "critical,CA:TRUE",
    "keyUsage": "critical,keyCertSign,cRLSign",
    "subjectKeyIdentifier": "hash",
    "authorityKeyIdentifier": "keyid",
}
PATHLEN_0 = "critical,CA:TRUE,pathlen:0"
# Every name of a cluster whose hosts are m1, m2 and w1, at addresses for documentation or on loopback.
_OURS = ("kubernetes", "default", "svc", "cluster.local", "m1", "m2", "w1", "corp.example.com")
_RANGES = ("10.96.0.0/255.240.0.0", "198.51.100.0/255.255.255.0", "127.0.0.0/255.0.0.0")
ROOMY = "critical," + ",".join([*(f"permitted;DNS:{n}" for n in _OURS), *(f"permitted;IP:{r}" for r in _RANGES)])
NARROW = "critical,permitted;DNS:corp.example.com"


class Ca(NamedTuple):
    """`cert` is its own certificate, and `above` the rest of its chain."""

    cert: str
    key: str
    above: str = ""

    @property
    def pair(self):
        return {"cert": self.cert + self.above, "key": self.key}

    @property
    def alone(self):
        return self._replace(above="")


def openssl(*arguments, given=None):
    return subprocess.run(["openssl", *map(str, arguments)], input=given, capture_output=True, check=True).stdout


def on_curve(name):
    return openssl("genpkey", "-algorithm", "EC", "-pkeyopt", f"ec_paramgen_curve:{name}").decode()


def rsa(bits):
    return openssl("genpkey", "-algorithm", "RSA", "-pkeyopt", f"rsa_keygen_bits:{bits}").decode()


def ca(name, by=None, key=None, digest="sha256", more="", sigopts=(), **extensions):
    """An extension that is None is left out. `more` is further text for OpenSSL's configuration."""
    key = key or on_curve("P-256")
    lines = "".join(f"{kind}={value}\n" for kind, value in (SOUND | extensions).items() if value)
    with tempfile.TemporaryDirectory() as folder:
        own, issuer, config = (Path(folder, file) for file in ("own", "issuer", "config"))
        own.write_text(key)
        issuer.write_text(by.cert + by.key if by else "")
        config.write_text(f"[req]\ndistinguished_name=dn\n[dn]\n[ext]\n{lines}{more}")
        signing = ("-CA", issuer, "-CAkey", issuer) if by else ()
        signing += tuple(word for option in sigopts for word in ("-sigopt", option))
        options = ("-key", own, "-subj", f"/CN={name}", "-days", 900, f"-{digest}", "-config", config)
        cert = openssl("req", "-x509", "-extensions", "ext", *options, *signing).decode()
    return Ca(cert, key, by.cert + by.above if by else "")


@cache
def root():
    return ca("root")


def below_root(name="issuing", **options):
    return ca(name, by=root(), **options)


def signed_with_pss(*sigopts, algorithm="RSA"):
    top = ca("top", key=openssl("genpkey", "-algorithm", algorithm).decode())
    return ca("issuing", by=top, sigopts=("rsa_padding_mode:pss", *sigopts))


UNKNOWN = "1.3.6.1.4.1.32473.1=critical,ASN1:NULL\n"

GOOD = {
    "a root": lambda: ca("own"),
    "an RSA root": lambda: ca("own", key=rsa(2048)),
    "an intermediate": below_root,
    "two intermediates": lambda: ca("issuing", by=below_root("policy")),
    "a path length of 0": lambda: below_root(basicConstraints=PATHLEN_0),
    "both uses": lambda: below_root(extendedKeyUsage="serverAuth,clientAuth"),
    "constraints that fit": lambda: below_root(nameConstraints=ROOMY),
    "other names excluded": lambda: below_root(nameConstraints="critical,excluded;DNS:example.org"),
    "a root that signs itself with SHA-1": lambda: ca("issuing", by=ca("old", key=rsa(2048), digest="sha1")),
    "PSS": lambda: signed_with_pss("rsa_pss_saltlen:digest"),
    "an unknown extension": lambda: below_root(more=UNKNOWN.replace("critical,", "")),
}

# With words of the refusal.
BAD = {
    "narrow names": (lambda: below_root(nameConstraints=NARROW), "name constraints of CN=issuing forbid kubernetes"),
    "narrow names above": (lambda: ca("issuing", by=ca("top", nameConstraints=NARROW)), "of CN=top forbid kubernetes"),
    "narrow addresses": (
        lambda: below_root(nameConstraints="critical,permitted;IP:192.0.2.0/255.255.255.0"),
        "forbid 10.96.0.1",
    ),
    "an excluded name": (lambda: below_root(nameConstraints="critical,excluded;DNS:.local"), "svc.cluster.local"),
    "a directory name": (
        lambda: below_root(nameConstraints="permitted;dirName:corp", more="[corp]\nO=corp\n"),
        "permitted subtree violation",
    ),
    "servers only": (lambda: below_root(extendedKeyUsage="serverAuth"), "without clientAuth"),
    "clients only": (lambda: below_root(extendedKeyUsage="clientAuth"), "without serverAuth"),
    "any use, which OpenSSL does not take": (lambda: below_root(extendedKeyUsage="anyExtendedKeyUsage"), "purpose"),
    "a root that allows no CA below": (lambda: ca("issuing", by=ca("top", basicConstraints=PATHLEN_0)), "path length"),
    "a root without keyCertSign": (lambda: ca("issuing", by=ca("top", keyUsage="critical,cRLSign")), "may not sign"),
    "no key usage": (lambda: ca("own", keyUsage=None), "keyUsage=critical,keyCertSign"),
    "no key ids": (lambda: ca("own", subjectKeyIdentifier="none", authorityKeyIdentifier="none"), "key identifiers"),
    "a weak root": (lambda: ca("issuing", by=ca("top", key=rsa(1024))), "key too weak"),
    "SHA-1": (lambda: below_root(digest="sha1"), "CN=issuing is signed with SHA-1"),
    "PSS with a long salt": (lambda: signed_with_pss("rsa_pss_saltlen:max"), "CN=issuing is signed with RSA-PSS"),
    "PSS with two digests": (lambda: signed_with_pss("rsa_pss_saltlen:digest", "rsa_mgf1_md:sha384"), "MGF1"),
    "a PSS key": (lambda: signed_with_pss("rsa_pss_saltlen:digest", algorithm="RSA-PSS"), "Go needs plain RSA"),
    "a curve that Go lacks": (lambda: ca("issuing", by=ca("top", key=on_curve("brainpoolP256r1"))), "brainpoolP256r1"),
    "no root": (lambda: below_root().alone, "up to the root"),
    "an unknown critical extension": (lambda: below_root(more=UNKNOWN), "1.3.6.1.4.1.32473.1"),
    "a critical key id": (lambda: below_root(subjectKeyIdentifier="critical,hash"), "2.5.29.14 as critical"),
    "a required policy": (lambda: below_root(policyConstraints="critical,requireExplicitPolicy:0"), "policy"),
}


def _same_key(**options):
    old = ca("own")
    return old, ca(options.pop("name", "own"), key=old.key, **options)


# The CAs of successive generations, whose first kubeconfigs must go on working. None is one of Slipway's own.
SUCCESSIONS = {
    "ours to ours": lambda: (None, None),
    "ours to a root": lambda: (None, ca("own")),
    "ours to an intermediate": lambda: (None, below_root(basicConstraints=PATHLEN_0)),
    "an intermediate to ours": lambda: (below_root(), None),
    "three of ours": lambda: (None, None, None),
    "through an intermediate": lambda: (None, below_root(), ca("next", by=ca("other root"))),
    "under one root, with a path length of 0": lambda: tuple(below_root(n, basicConstraints=PATHLEN_0) for n in "ab"),
    "the same subject with a new key": lambda: (ca("own"), ca("own")),
    "the same intermediate with a new key": lambda: (below_root(), below_root()),
    "the same key with a new certificate": _same_key,
    "the same key with a new subject": lambda: _same_key(name="renamed"),
}

# These would cut the first generation's kubeconfigs off.
BREAKS = {
    "a path length of 0 to ours": lambda: (below_root(basicConstraints=PATHLEN_0), None),
    "a path length of 0 to another root": lambda: (ca("own", basicConstraints=PATHLEN_0), ca("next")),
    "a path length of 1 to an intermediate": lambda: (
        ca("own", basicConstraints="critical,CA:TRUE,pathlen:1"),
        below_root(),
    ),
    "the same key with another key id": lambda: _same_key(subjectKeyIdentifier="01:02:03:04"),
}
