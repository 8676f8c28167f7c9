"""The programs that the bed needs on this machine."""

import os
import shlex
import shutil
import subprocess
import time

PACKAGES = {
    "mmdebstrap": "mmdebstrap",
    "dpkg-scanpackages": "dpkg-dev",
    "mke2fs": "e2fsprogs",
    "debugfs": "e2fsprogs",
    "ip": "iproute2",
    "ssh": "openssh-client",
    "ssh-keygen": "openssh-client",
    "unshare": "util-linux",
    "taskset": "util-linux",
    "qemu-system-x86_64": "qemu-system-x86",
}


class BedError(Exception):
    pass


def call(*command, **options):
    """Runs a program on this machine and returns its output."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise BedError(f"`{shlex.join(words)}` failed:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


def wait_for(condition, seconds):
    """Whether the condition came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def install_missing():
    missing = sorted({package for program, package in PACKAGES.items() if not shutil.which(program)})
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise BedError(f"The guests need a Debian machine with these packages: {' '.join(missing)}.")
    print(f"Installing {' '.join(missing)}", flush=True)
    update_apt()
    quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    call("apt-get", "install", "--yes", "--no-install-recommends", *missing, env=quiet)


def update_apt():
    # An unrelated source may be down. Whatever is really missing fails the next command.
    subprocess.run(["apt-get", "update", "-qq"], check=False)
