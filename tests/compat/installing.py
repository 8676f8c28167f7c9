"""Slipway, installed outside the checkout as a user would."""

import subprocess
import sys

from tests.support.stack import CHECKOUT


def git(*arguments):
    return subprocess.check_output(["git", "-C", CHECKOUT, *arguments], text=True).strip()


def sources(commit, folder):
    git("clone", "--quiet", "--no-checkout", CHECKOUT, folder)
    git("-C", folder, "checkout", "--quiet", git("rev-parse", commit))
    return folder


def new_venv(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", requirement], check=True)
    return folder
