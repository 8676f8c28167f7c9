"""Reads OpenSSH's client configuration: asyncssh's parser, corrected where it differs from OpenSSH's."""

import getpass
import re
import tempfile
from pathlib import Path
from typing import Any, cast

from asyncssh.config import ConfigParseError, SSHClientConfig

from ...errors import SlipwayError

# Other options are skipped, so that a value which only OpenSSH understands does no harm.
_HONOURED = {
    *("host", "match", "tag", "hostname", "user", "port", "proxyjump", "proxycommand"),
    *("identityfile", "certificatefile", "identitiesonly", "identityagent"),
    *("userknownhostsfile", "globalknownhostsfile", "hostkeyalias"),
}
_BEFORE_COMMENT = re.compile(r"""^((?:[^"'#\n]|"[^"\n]*"|'[^'\n]*'|(?<=\S)#)*)(?<!\S)#.*$""", re.MULTILINE)


class Options(SSHClientConfig):
    """The options that apply to one host."""

    # asyncssh would expand these at the end of every included file, before the host's name and user are known.
    _percent_expand: set[str] = set()  # noqa: RUF012

    def parse(self, path: Path) -> None:
        """Drops trailing comments, which asyncssh takes for values. It only reads files, hence the copy."""
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        with tempfile.NamedTemporaryFile("w") as copy:
            copy.write(_BEFORE_COMMENT.sub(r"\1", text))
            copy.flush()
            try:
                super().parse(Path(copy.name))
            except ConfigParseError as error:
                raise ConfigParseError(str(error).replace(copy.name, str(path))) from None

    def _include_in_order(self, option: str, args: list[str]) -> None:
        """The first value wins, so the order of a wildcard's files matters."""
        patterns = [Path("~/.ssh").expanduser() / Path(arg).expanduser() for arg in args]
        args[:] = [str(file) for pattern in patterns for file in sorted(Path("/").glob(str(pattern.relative_to("/"))))]
        self._include(option, args)

    _handlers: dict[str, Any] = {  # noqa: RUF012
        **{name: handler for name, handler in SSHClientConfig._handlers.items() if name in _HONOURED},
        "include": ("Include", _include_in_order),
        # OpenSSH gives it to a shell, where asyncssh would split it into words.
        "proxycommand": ("ProxyCommand", SSHClientConfig._set_string),
    }

    def text(self, option: str, default: str = "") -> str:
        """The option with its %-tokens expanded; empty for `none`."""
        return self._expand_val(str(self.get(option, default) or ""))

    def command(self, option: str) -> str:
        """The same, refusing a name that would be more than a word to the shell."""
        return self._expand_val(str(self.get(option) or ""), shell=True)

    def paths(self, option: str, *defaults: str) -> tuple[Path, ...]:
        values = cast("list[str]", self.get(option, defaults))
        return tuple(dict.fromkeys(Path(self._expand_val(value)).expanduser() for value in values))

    def proxy(self) -> str | None:
        """Which of ProxyJump and ProxyCommand came first, and so applies."""
        return next((name for name in self.get_options(False) if name in ("ProxyJump", "ProxyCommand")), None)


def read(config: str | None, host: str, user: str | None, port: int | None) -> Options:
    """As `ssh -F config -l user -p port host` would."""
    defaults = [Path("~/.ssh/config").expanduser(), Path("/etc/ssh/ssh_config")]
    files = [Path(config).expanduser()] if config else [file for file in defaults if file.is_file()]
    login = (getpass.getuser(), user or ())
    try:
        options = Options.load(None, files, False, False, False, *login, host, port or ())
        if options.has_match_final():
            options = Options.load(options, files, False, True, True, *login, options.get("Hostname", host), port or ())
    except OSError as error:
        raise SlipwayError(f"can't read the SSH configuration {error.filename}: {error.strerror}.") from None
    except RecursionError:
        raise SlipwayError(f"the SSH configuration {files[0]} includes itself. Correct its Include lines.") from None
    return cast("Options", options)
