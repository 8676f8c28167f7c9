"""`make up` and `make down`: Pulumi's own commands, with what a newcomer would have to do around them."""

import json
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import SlipwayError
from .environment import BACKEND, PASSPHRASE_FILE, backend_url
from .files import read_yaml, write_private
from .layout import LOCAL, Workspace, short_name
from .terminal import leaving_ctrl_c_to_pulumi, on_terminal, say


@dataclass(frozen=True)
class Stack:
    workspace: Workspace
    name: str
    variables: Mapping[str, str]

    def up(self) -> None:
        self._prepare()
        self._change("up")
        kubeconfig = self.workspace.kubeconfig(self.name)
        write_private(kubeconfig, self._read("stack", "output", "kubeconfig", "--show-secrets", "--stack", self.name))
        choice = "" if self.name == LOCAL else f" STACK={self.name}"
        print(
            "\nThe cluster is up. To use it:\n\n"
            f'    eval "$(make -s env{choice})"\n'
            f"    export KUBECONFIG={shlex.quote(str(kubeconfig))}\n"
            "    kubectl get namespaces\n\n"
            f"To take it down: make down{choice}"
        )

    def down(self) -> None:
        if self.name == LOCAL and LOCAL not in self._stacks():
            say("The stack local does not exist yet, so there is nothing to take down.")
            return
        self._change("destroy")
        self.workspace.kubeconfig(self.name).unlink(missing_ok=True)

    def _prepare(self) -> None:
        """Creates the stack if need be, and selects it only where the operator has selected none."""
        file = self.workspace.stack_file(self.name)
        if not file.exists():
            known = ", ".join(sorted(path.name[7:-5] for path in file.parent.glob("Pulumi.*.yaml")))
            raise SlipwayError(f"The stack {self.name} has no file {file}. Write one, or choose from: {known}.")
        stacks = self._stacks()
        if self.name not in stacks and short_name(self.name) not in stacks:
            self._create()
        if not any(stacks.values()):
            self._read("stack", "select", "--stack", self.name)

    def _create(self) -> None:
        # Unless it is told, `stack init` replaces the file's secrets provider with the backend's default.
        file = read_yaml(self.workspace.stack_file(self.name))
        provider = file.get("secretsprovider") or ("passphrase" if "encryptionsalt" in file else "default")
        self._run("stack", "init", "--no-select", "--secrets-provider", str(provider), "--stack", self.name)
        ours = {BACKEND: backend_url(self.workspace), PASSPHRASE_FILE: str(self.workspace.passphrase)}
        if self.name != LOCAL and any(self.variables.get(name) == value for name, value in ours.items()):
            say(f"This stack depends on the state or the passphrase in {self.workspace.private}. Back that folder up.")

    def _stacks(self) -> dict[str, bool]:
        """The project's stacks, and whether each is the selected one."""
        return {stack["name"]: stack["current"] for stack in json.loads(self._read("stack", "ls", "--json"))}

    def _change(self, command: str) -> None:
        can_ask = self.name != LOCAL and on_terminal()
        self._run(command, "--stack", self.name, *([] if can_ask else ["--yes"]))

    def _read(self, *arguments: str) -> bytes:
        return self._run(*arguments, stdout=subprocess.PIPE)

    def _run(self, *arguments: str, stdout: int | None = None) -> bytes:
        command = [str(self.workspace.pulumi), *arguments]
        with leaving_ctrl_c_to_pulumi():
            done = subprocess.run(command, cwd=self.workspace.root, env=self.variables, stdout=stdout, check=True)
        return done.stdout
