"""A service is judged by its file, not by what it was started with."""

from pulumi_slipway.core.daemons import Daemon

Daemon.outdated = property(lambda daemon: "its settings changed" if daemon.running and daemon.define() else None)
