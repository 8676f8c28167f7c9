"""A cluster's life on today's versions of etcd."""

import pytest

from tests.compat import programs
from tests.support.debian import etcd_folder, etcd_version
from tests.support.stack import KUBERNETES, OLDER_KUBERNETES

MINORS = ("3.5", "3.6", "3.7")


def use_etcd(stack, folder):
    stack.config |= {"etcd": etcd_version(folder), "source": {"kubernetes": "conda-forge", "etcd": str(folder)}}


def versions(stack):
    return {stack.etcd(name, "maintenance/status")["version"] for name in stack.names("etcd")}


@pytest.mark.parametrize("minor", MINORS)
def test_install_scale_upgrade_and_restore(new_stack, minor):
    stack = new_stack("m1", kubernetes=OLDER_KUBERNETES)
    use_etcd(stack, programs.built(f"etcd-{minor}"))
    stack.up()
    stack.put("m1", "early")

    stack.add("e1", "etcd")
    stack.add("e2", "etcd")
    stack.up()
    assert stack.members("e2").keys() == {"m1", "e1", "e2"}
    assert versions(stack) == {programs.version(f"etcd-{minor}")}

    stack.config["kubernetes"] = KUBERNETES
    stack.up()
    assert stack.api("m1").get("/version").json()["gitVersion"].startswith(f"v{KUBERNETES}")

    stack.slipway("backup", stack.folder / "backup")
    stack.put("m1", "late")
    stack.slipway("restore", stack.folder / "backup", "--yes")
    assert stack.objects("m1") == {"early"}

    stack.remove("e1", "e2")
    stack.up()
    assert stack.members("m1").keys() == {"m1"} and stack.objects("m1") == {"early"}
    stack.settled()


def test_etcd_goes_from_debians_through_each_minor_version(new_stack):
    stack = new_stack("m1")
    stack.add("e1", "etcd")
    stack.add("e2", "etcd")
    use_etcd(stack, etcd_folder("trixie"))
    stack.up()
    stack.put("m1", "kept")
    members = stack.members("m1")

    use_etcd(stack, programs.built("etcd-3.6"))
    assert "3.5.32" in stack.refused("preview")
    for minor in MINORS:
        use_etcd(stack, programs.built(f"etcd-{minor}"))
        stack.up()
        assert versions(stack) == {programs.version(f"etcd-{minor}")}
        assert stack.members("m1") == members and stack.objects("m1") == {"kept"}
    stack.settled()
