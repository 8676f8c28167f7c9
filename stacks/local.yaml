# yaml-language-server: $schema=../.slipway/schema.json
# A cluster on this machine: three hosts that are folders, each with a loopback address of its own.
# Set-up copies local.yaml to Pulumi.local.yaml once. Edit the copy: it is the one Pulumi reads, and git ignores it.
config:
  slipway:kubernetes: 1.34.3
  slipway:etcd: 3.4.16  # the version that conda-forge has
  slipway:source: conda-forge
  slipway:hosts:
    - {name: m1, address: 127.0.0.11, roles: [master, etcd], connection: local, root: .slipway/hosts/m1}
    - {name: m2, address: 127.0.0.12, roles: [master, etcd], connection: local, root: .slipway/hosts/m2}
    - {name: m3, address: 127.0.0.13, roles: [master, etcd], connection: local, root: .slipway/hosts/m3}
