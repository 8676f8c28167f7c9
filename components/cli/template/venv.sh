#!/bin/sh
# Usage: venv.sh PYTHON FILE PIP-ARGUMENT...
# Makes .venv and runs `pip install`, unless that was done already for these arguments and this FILE.
set -eu
exec >&2
python=$1 file=$2
shift 2

fail() { printf 'error: %s\n' "$1"; exit 1; }
location() { (cd .venv 2>/dev/null && pwd -P); }
moved() { [ -s .venv/location ] && [ "$(cat .venv/location)" != "$(location)" ]; }
installed() { [ -x .venv/bin/python ] && [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$wanted" ] && ! moved; }

# Debian and Ubuntu ship pip apart from Python. Fetching its package needs no root.
seed_pip() (
    cd .venv && apt-get -qq download python3-pip-whl && dpkg-deb -x python3-pip-whl_*.deb seed &&
        set -- seed/usr/share/python-wheels/pip-*.whl && bin/python "$1/pip" install --quiet --no-index "$1"
)

stamp=.venv/installed-$(echo "$*" | cksum | tr ' ' -)
wanted=$(cksum <"$file")
if installed; then exit 0; fi

"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    fail "Slipway needs Python 3.11 or later, which $python is not. Install one, or name one: make PYTHON=python3.12"

# One installer at a time. Python takes the lock because macOS has no flock command.
mkdir -p .slipway
exec 9>.slipway/venv.lock
"$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
if installed; then exit 0; fi

# Scripts in .venv hold its full path, so it does not survive a move.
if moved || ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    echo "Making .venv"
    if "$python" -c 'import ensurepip' 2>/dev/null; then
        "$python" -m venv --clear .venv
    else
        "$python" -m venv --clear --without-pip .venv
        seed_pip || fail "$python has no ensurepip, and pip could not be fetched. Install the package python3-venv."
    fi
fi
location >.venv/location

# A pip that did not finish may have left half a package, which it would now take for a whole one.
if [ -e .venv/installing ]; then set -- --ignore-installed "$@"; fi
touch .venv/installing
# pip would keep another commit of the same version.
if [ -f "$stamp" ]; then
    : >"$stamp"
    .venv/bin/python -m pip uninstall --quiet --quiet --yes pulumi-slipway
fi
echo "Installing Python packages"
.venv/bin/python -m pip install -qq --disable-pip-version-check "$@" ||
    fail "pip could not install the packages of $file. Mend what it reports above, then run make again."
rm .venv/installing
# Pulumi runs `pip list` at every start, which takes an older pip twice as long. An index may lack a newer one.
.venv/bin/python -m pip install -qqq --disable-pip-version-check --retries 0 "pip>=25.2" || :
echo "$wanted" >"$stamp"
