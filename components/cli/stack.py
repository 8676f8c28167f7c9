"""A stack as the commands see it: its settings and its state. Reading them takes no lock, and touches no host."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..certificates.keyring import new_identity
from ..config import HostSettings, Settings, from_pulumi, resolve
from ..core import graph
from ..core.keyring import Identity
from ..errors import Refusal, SlipwayError
from ..lifecycle import claim
from ..workspace.terminal import say
from .engine import Engine

# Chooses among the clusters of a program that declares several.
CLUSTER = "SLIPWAY_CLUSTER"

State = Mapping[str, Any]


@dataclass(frozen=True)
class Stack:
    engine: Engine
    # Whether --stack named it.
    named: bool
    settings: Settings = field(repr=False)
    # Its keyring is empty until the first run.
    identity: Identity = field(repr=False)
    # Whether the state has a Claim, so that hosts were marked once.
    known: bool
    leads: tuple[HostSettings, ...]
    # The URNs of the operations that a killed run began.
    pending: tuple[str, ...]
    # As `pulumi config --json` gives it, decrypted.
    config: State = field(repr=False)

    @property
    def name(self) -> str:
        return self.engine.stack

    def command(self, words: str) -> str:
        """For advice."""
        return f"{words} --stack {self.name}"


def open_stack(name: str | None, looking: bool = False) -> Stack:
    """A command that is only `looking` makes do with the last run's settings, while the stack file has errors."""
    engine = Engine.find(name)
    # One after the other, since each takes more memory than the command itself.
    deployment = engine.read("stack", "export", "--show-secrets").get("deployment") or {}
    config = engine.read("config", "--json", "--show-secrets")
    resources = _of_one_cluster(deployment.get("resources") or ())
    keyring, claimed = resources.get(graph.KEYRING), resources.get(graph.CLAIM)
    settings = _settings(engine, config, keyring, looking)
    return Stack(
        engine=engine,
        named=name is not None,
        settings=settings,
        identity=_identity(keyring, settings),
        known=claimed is not None,
        leads=claim.leads(_plain(claimed.get("outputs", {}))) if claimed else (),
        pending=tuple(operation["resource"]["urn"] for operation in deployment.get("pending_operations") or ()),
        config=config,
    )


def _of_one_cluster(resources: Iterable[State]) -> dict[str, State]:
    """Its Keyring and its Claim, which both bear the cluster's name."""
    clusters: dict[str, dict[str, State]] = {}
    for resource in resources:
        if resource["type"] in (graph.KEYRING, graph.CLAIM):
            clusters.setdefault(resource["urn"].split("::", 3)[3], {})[resource["type"]] = resource
    chosen = os.environ.get(CLUSTER) or (next(iter(clusters)) if len(clusters) == 1 else None)
    if clusters and chosen not in clusters:
        raise SlipwayError(f"Set {CLUSTER} to one of this stack's clusters: {', '.join(sorted(clusters))}.")
    return clusters.get(chosen or "", {})


def _settings(engine: Engine, config: State, keyring: State | None, looking: bool) -> Settings:
    raw = from_pulumi({key: entry.get("value", "") for key, entry in config.items()})
    # A program of one's own makes its settings itself, and only the state has them.
    if raw or keyring is None:
        try:
            return resolve(raw, engine.workspace.root)
        except Refusal as refusal:
            if not (looking and keyring):
                raise
            say(f"warning: using the settings of the last run, since the stack file has errors: {refusal.findings[0]}")
    return Settings.from_json(_plain(keyring["inputs"]["settings"]))


def _identity(keyring: State | None, settings: Settings) -> Identity:
    identity = Identity.from_state(_plain(keyring["outputs"]["keys"])) if keyring else new_identity()
    return identity.adopting(settings.adopt)


def _plain(value: Any) -> Any:
    """An exported secret holds its value as JSON text."""
    if isinstance(value, dict):
        return json.loads(value["plaintext"]) if "plaintext" in value else {k: _plain(v) for k, v in value.items()}
    return value
