"""One guest that is master and worker. It is the short way through systemd, containerd and the kubelet."""

from tests.vm.workers import kubectl, ready, start_pod
from tests.workers import images


def test_it_runs_a_pod_changes_nothing_on_a_rerun_and_is_cleared_by_a_destroy(new_guest_stack, tmp_path):
    runtime = images.runtime_folder(tmp_path)
    stack = new_guest_stack(
        {"m1": "master etcd worker"},
        source={"kubernetes": "conda-forge", "etcd": "conda-forge", "containerd": runtime, "runc": runtime},
        workers={"containerd": "1.7.24", "runc": "1.1.15"},
        images={"pause": images.PAUSE, "coredns": images.COREDNS, "archives": [images.archive(tmp_path)]},
        clients=[],
        controllers=None,
    )
    stack.up()
    assert ready(stack) == {"m1"}
    start_pod(stack, "hello", "m1")
    assert kubectl(stack, "exec", "hello", "--", "hostname") == "hello\n"
    stack.settled()

    stack.destroy()
    assert not stack.pids()
    keys = "grep -rlIs 'PRIVATE KEY' /etc/kubernetes /var/lib/kubelet/pki /var/lib/slipway/*.json || :"
    assert stack.guest("m1").run(keys).stdout == ""
