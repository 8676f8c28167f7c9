"""Serves `command:local:Command` as pulumi-command 1.2 does, as far as hooks use it. The real one is a download."""

import os
import secrets
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb
from pulumi_slipway.hooks import PLUGIN_VERSION
from pulumi_slipway.provider.wire import decode, encode

INPUTS = {"interpreter", "create", "update", "delete", "stdin", "triggers", "logging"}


def run(verb, inputs, previous, context):
    variables = os.environ | {
        f"PULUMI_COMMAND_{s.upper()}": previous[s] for s in ("stdout", "stderr") if previous.get(s)
    }
    command = [*inputs["interpreter"], inputs[verb]]
    done = subprocess.run(command, input=inputs["stdin"], env=variables, capture_output=True, text=True)
    if done.returncode:
        context.abort(grpc.StatusCode.UNKNOWN, f"running {inputs[verb]!r}:\n{done.stdout}{done.stderr}")
    return encode(inputs | {"stdout": done.stdout.removesuffix("\n"), "stderr": done.stderr.removesuffix("\n")})


class Provider(provider_pb2_grpc.ResourceProviderServicer):
    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo(version=PLUGIN_VERSION)

    def Configure(self, request, context):
        return pb.ConfigureResponse()

    def Check(self, request, context):
        unknown = [pb.CheckFailure(property=name, reason="unknown") for name in request.news if name not in INPUTS]
        return pb.CheckResponse(inputs=request.news, failures=unknown)

    def Diff(self, request, context):
        olds, news = decode(request.olds), decode(request.news)
        changed = [name for name in INPUTS if olds.get(name) != news.get(name)]
        changes = pb.DiffResponse.DIFF_SOME if changed else pb.DiffResponse.DIFF_NONE
        return pb.DiffResponse(changes=changes, diffs=changed, replaces={"triggers"} & set(changed))

    def Create(self, request, context):
        outputs = run("create", decode(request.properties), {}, context)
        return pb.CreateResponse(id=secrets.token_hex(4), properties=outputs)

    def Update(self, request, context):
        return pb.UpdateResponse(properties=run("update", decode(request.news), decode(request.olds), context))

    def Delete(self, request, context):
        run("delete", decode(request.properties), decode(request.properties), context)
        return Empty()


if __name__ == "__main__":
    os.environ["GRPC_VERBOSITY"] = "NONE"
    engine, server = os.getppid(), grpc.server(ThreadPoolExecutor(8))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Provider(), server)
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    server.start()
    while os.getppid() == engine:
        time.sleep(0.2)
    os._exit(0)
