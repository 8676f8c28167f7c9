import os
import subprocess

from tests.support.stack import VENV


def test_bash_completes_a_command():
    script = """
        eval "$(slipway --show-completion)"
        COMP_WORDS=(slipway che) COMP_CWORD=1
        $(complete -p slipway | sed 's/.*-F //; s/ .*//') slipway
        echo "${COMPREPLY[@]}"
    """
    variables = os.environ | {"PATH": f"{VENV / 'bin'}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=variables, text=True) == "check\n"
