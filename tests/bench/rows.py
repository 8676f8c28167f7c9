"""Each function measures ours and its baseline in turn, several times, and gives rows of the table."""

import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from pulumi_slipway.binaries.sources import Wanted, locate

from tests.support.relay import Relay
from tests.support.stack import KUBERNETES, OLDER_KUBERNETES
from tests.support.witness import API, MANAGER, SCHEDULER

from .bare import Bare, copy_binaries, wait
from .measuring import Samples, empty_program, provider_peaks, row, settle, stack_of, timed
from .planning import planning

MASTERS = ("m1", "m2", "m3")
NOTHING = "--expect-no-changes"


def binaries(version):
    names = (API, MANAGER, SCHEDULER, "kubectl")
    return {name: locate(Wanted(name, version, "amd64", "conda-forge"), lambda _: None).file for name in names}


def install(repeats):
    samples = Samples()
    binaries(KUBERNETES)
    for _ in range(repeats):
        with stack_of(*MASTERS) as stack, empty_program() as empty:
            settle()
            timed(samples, "ours", stack)
            with Bare(stack) as bare:
                bare.empty(*MASTERS)
                settle()
                with samples.timing("bare"):
                    bare.install()
            settle()
            with samples.timing("copy"):
                copy_binaries(stack)
            timed(samples, "engine", empty)
    yield samples.ratio("install of three masters", "ours", "bare", 1.5, 1.25)
    parts = [median(samples[name]) for name in ("engine", "copy", "bare")]
    yield row(
        "an empty program, `cp` and `sync` of the binaries, and the bare start, against the last",
        " + ".join(f"{seconds:.2f} s" for seconds in parts),
        sum(parts) / parts[-1],
    )


def nothing(repeats):
    samples = Samples()
    with stack_of(*MASTERS) as stack, empty_program() as empty:
        stack.up()
        time.sleep(10)
        for _ in range(3 * repeats):
            for verb in ("up", "preview"):
                timed(samples, verb, stack, verb, NOTHING)
                timed(samples, f"empty {verb}", empty, verb, NOTHING)
    for verb in ("up", "preview"):
        yield samples.ratio(f"`{verb}` with nothing to do", verb, f"empty {verb}", 2, 1.5)


def ssh(repeats):
    samples = Samples()
    with stack_of() as stack, ExitStack() as held:
        relays = []
        for name in MASTERS:
            host, sshd = stack.add(name, ssh=True), stack.sshds[name]
            relays.append(held.enter_context(Relay(sshd.address, sshd.port)))
            sshd.trust(sshd.address, relays[-1].port)
            host["ssh"]["port"] = relays[-1].port
        stack.up()
        time.sleep(10)
        sessions = stack.sshds["m1"].sessions()
        for latency in (0, 0.05) * 2 * repeats:
            for relay in relays:
                relay.latency = latency
            timed(samples, latency, stack, "up", NOTHING)
        commands = (stack.sshds["m1"].sessions() - sessions) / (4 * repeats)
    slow, fast = median(samples[0.05]), median(samples[0])
    yield row(
        "seconds that 50 ms a round trip add to that, over SSH",
        f"{slow:.2f} s against {fast:.2f} s",
        slow - fast,
        1.5,
        1,
    )
    yield row("commands a host in that run", "", commands, 3, 3)


def add_clients(stack, count):
    """They listen nowhere, so any address will do."""
    for number in range(count):
        stack.add(f"c{number}", "client", address=f"127.255.{number // 250}.{1 + number % 250}")


def clients(repeats):
    samples = Samples()
    with stack_of("m1") as stack, provider_peaks(stack) as peaks:
        stack.up()
        for count in (6, 60) * repeats:
            add_clients(stack, count)
            timed(samples, f"install {count}", stack)
            for _ in range(2):
                timed(samples, f"nothing {count}", stack, "up", NOTHING)
            stack.remove(*stack.names("client"))
            stack.up()
    yield samples.ratio("nothing to do on 60 client hosts, against 6", "nothing 60", "nothing 6", 3, 2)
    yield samples.ratio("install on 60 client hosts, against 6", "install 60", "install 6", 10, 5)
    yield row("MiB of the provider at 60 hosts", "", max(peaks), 200, 120)


def many(repeats):
    """With a small client, to spare the disk: a run with nothing to do reads none of it."""
    samples = Samples()
    with stack_of("m1") as stack:
        shutil.copy(shutil.which("true"), stack.folder / "true")
        stack.config["clients"] = [{"name": "true", "source": str(stack.folder)}]
        add_clients(stack, 300)
        stack.up()
        for _ in range(repeats):
            timed(samples, "nothing", stack, "up", NOTHING)
    yield row("seconds with nothing to do on 300 client hosts", "", median(samples["nothing"]))


def members(repeats):
    """Until both vote, which leaves out the roll of the API servers."""
    samples, old, new = Samples(), ["m1", "e1", "e2"], ["e3", "e4"]

    def voters():
        return {
            m.get("name"): m["ID"] for m in stack.etcd("m1", "cluster/member/list")["members"] if "isLearner" not in m
        }

    with stack_of("m1") as stack:
        for name in old[1:]:
            stack.add(name, "etcd")
        stack.up()
        for _ in range(repeats):
            for name in new:
                stack.add(name, "etcd")
            time.sleep(6)
            process = stack.start(*stack.command("up"))
            with samples.timing("ours"):
                wait(lambda: len(voters()) == 5)
            assert process.wait() == 0
            for name in new:
                wait(lambda name=name: stack.etcd("m1", "cluster/member/remove", {"ID": voters()[name]}))
            with Bare(stack) as bare:
                bare.empty(*new)
                time.sleep(6)
                with samples.timing("bare"):
                    bare.join(new[0], old)
                    bare.join(new[1], [*old, new[0]])
            stack.remove(*new)
            stack.up()
    yield samples.ratio("adding two etcd members", "ours", "bare", 2, 1.25)


def upgrade(repeats):
    samples, new = Samples(), binaries(KUBERNETES)
    for who in ("ours", "bare") * repeats:
        with stack_of(*MASTERS, kubernetes=OLDER_KUBERNETES, upgrade={}) as stack:
            stack.up()
            settle()
            if who == "ours":
                stack.config["kubernetes"] = KUBERNETES
                timed(samples, who, stack)
                continue
            with Bare(stack) as bare, samples.timing(who):
                for name in MASTERS:
                    bare.upgrade(name, new)
    yield samples.ratio("minor upgrade of three masters", "ours", "bare", 1.25, 1.1)


def snapshot(repeats):
    from .snapshot_memory import measure

    with tempfile.TemporaryDirectory(prefix="slipway-bench-") as folder:
        for name, peak in measure(Path(folder)).items():
            yield row(f"MiB with a 500 MB database: {name}", "", peak, 200, 120)


ROWS = {rows.__name__: rows for rows in (install, nothing, ssh, clients, many, members, upgrade, snapshot, planning)}
