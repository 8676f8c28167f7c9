"""The operator's own commands on hosts, through pulumi-command."""

PLUGIN_VERSION = "1.2.1"
