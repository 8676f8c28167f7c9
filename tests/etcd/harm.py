"""Ways to damage a member's data. Each takes its `member` folder."""

import os
import shutil
import subprocess


def _overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def _log(member):
    return max(member.glob("wal/*.wal"))


def zero_log_head(member):
    _overwrite(_log(member), 0, bytes(512))


def zero_log_middle(member):
    _overwrite(_log(member), 2048, bytes(512))


def garble_log(member):
    _overwrite(_log(member), 2048, b"x" * 100)


def cut_log(member):
    os.truncate(_log(member), 3000)


def empty_log(member):
    os.truncate(_log(member), 0)


def delete_database(member):
    (member / "snap/db").unlink()


def cut_database(member):
    os.truncate(member / "snap/db", 9000)


def zero_database_head(member):
    _overwrite(member / "snap/db", 0, bytes(8192))


def copy(source, target):
    """Replaces `target`. The log is mostly holes."""
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run(["cp", "-a", "--sparse=always", source, target], check=True)


WAYS = (
    zero_log_head,
    zero_log_middle,
    garble_log,
    cut_log,
    empty_log,
    delete_database,
    cut_database,
    zero_database_head,
)
