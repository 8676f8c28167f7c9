"""python -m pulumi_slipway.hooks {create,update,delete}, with a job on standard input. pulumi-command runs it.

Its output is an id for the resource, which pulumi-command keeps in state and hands to the next command.
"""

import os
import secrets
import sys

if __name__ == "__main__":
    verb = sys.argv[1]
    owner = secrets.token_hex(8) if verb == "create" else os.environ.get("PULUMI_COMMAND_STDOUT", "")
    if verb != "update":
        from .runner import main

        main(verb, owner)
    print(owner)
