"""The SDK's generated gRPC modules, without the rest of the SDK, which would add a fifth to the plugin's start."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["engine_pb2", "engine_pb2_grpc", "plugin_pb2", "provider_pb2", "provider_pb2_grpc"]

if TYPE_CHECKING:
    from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2, provider_pb2_grpc
else:
    # The modules import one another relatively, so their folder can be loaded as a package of another name.
    _spec = ModuleSpec("_pulumi_protocol", None, is_package=True)
    _spec.submodule_search_locations = [str(Path(find_spec("pulumi").origin).parent / "runtime" / "proto")]
    sys.modules[_spec.name] = module_from_spec(_spec)
    globals().update({name: import_module(f"{_spec.name}.{name}") for name in __all__})
