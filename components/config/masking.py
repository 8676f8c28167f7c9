"""Settings as plain data that is safe to print, under the stack file's own key names."""

import re

from .base import MASK, Model
from .certificates import KeyPair
from .draft import Draft, Gap
from .files import File
from .hooks import Hook
from .models import Backup
from .network import Endpoint
from .version import Version
from .workers import Registry

_LOGIN = re.compile(r"(?<=://)([^/\s:@]*:)?[^/\s]*@")
# A flag whose name ends in one of these has a secret value.
SECRET_WORDS = ("password", "secret", "token")


def masked(section: Model | Draft) -> dict[str, object]:
    model = section.model if isinstance(section, Draft) else type(section)
    data: dict[str, object] = {}
    for name, info in model.model_fields.items():
        try:
            data[info.alias or name] = _value(getattr(section, name))
        except Gap:
            data[info.alias or name] = MASK
    if issubclass(model, KeyPair):
        data["key"] = MASK
    if model is Hook:
        data |= {script: MASK for script in ("create", "delete") if data[script]}
    if model is Backup and data["after"]:
        data["after"] = MASK
    if model is Registry and data["password"]:
        data["password"] = MASK
    if model is File:
        mode = f"{data['mode']:04o}" if isinstance(data["mode"], int) else MASK
        return {"path": data["path"], "content": MASK, "mode": mode, "roles": data["roles"]}
    return data


def _value(value: object) -> object:
    if isinstance(value, Model | Draft):
        return masked(value)
    if isinstance(value, tuple):
        return list(map(_value, value))
    if isinstance(value, dict):
        return {
            flag: [MASK] if texts and flag.endswith(SECRET_WORDS) else _value(texts) for flag, texts in value.items()
        }
    if isinstance(value, str | Version | Endpoint):
        # A login with no password is a token.
        return _LOGIN.sub(lambda login: f"{login[1] or ''}{MASK}@", str(value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
