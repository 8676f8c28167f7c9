"""Prints the URNs that a program declares, without an engine. d2ec682/urns is what that release prints."""

import pulumi
import pulumi_slipway as slipway


def arguments(clients):
    roles = {"m1": ["master", "etcd"], "e1": ["etcd"], "e2": ["etcd"], "b1": ["balancer"], "w1": ["worker"]}
    roles |= {f"c{number}": ["client"] for number in range(clients)}
    hosts = [{"name": name, "address": f"192.0.2.{n}", "roles": roles[name]} for n, name in enumerate(roles, 1)]
    hooks = [
        {"name": when, "when": when, "create": f"echo {when}", "roles": ["master"]} for when in ("before", "after")
    ]
    return {"kubernetes": "1.34.3", "hosts": hosts, "hooks": hooks}


class Engine(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, {}

    def call(self, args):
        return {}


def main():
    pulumi.runtime.set_mocks(Engine(), "project", "stack", preview=True)
    paths = {}

    def note(declared):
        parent = paths.get(declared.opts.parent)
        paths[declared.resource] = (f"{parent[0]}${declared.type_}" if parent else declared.type_, declared.name)

    pulumi.runtime.register_stack_transformation(note)
    slipway.Cluster("whole", arguments(clients=1))
    certificates = slipway.Certificates("first", arguments(clients=11))
    clients = slipway.ClientBinaries("second", certificates)
    slipway.Masters("fourth", slipway.EtcdCluster("third", certificates), clients)
    print(*sorted(f"{types}::{name}" for types, name in paths.values()), sep="\n")


if __name__ == "__main__":
    main()
