"""Property values as the engine sends and takes them."""

from collections.abc import Collection, Mapping
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct

_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"


def decode(struct: Struct) -> dict[str, Any]:
    return {name: _plain(value) for name, value in MessageToDict(struct).items()}


def secret_names(struct: Struct) -> set[str]:
    """The properties that are secret as a whole."""
    values = MessageToDict(struct).items()
    return {name for name, value in values if isinstance(value, dict) and value.get(_SIGNATURE) == _SECRET}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return _plain(value["value"]) if value.get(_SIGNATURE) == _SECRET else {k: _plain(v) for k, v in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def encode(values: Mapping[str, Any], secret: Collection[str] = ()) -> Struct:
    struct = Struct()
    struct.update({name: {_SIGNATURE: _SECRET, "value": v} if name in secret else v for name, v in values.items()})
    return struct
