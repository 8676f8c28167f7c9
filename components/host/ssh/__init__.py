"""Reaches hosts over SSH. Importing this loads asyncssh, which is slow: do it only when a host needs it."""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", module="asyncssh")  # cryptography's deprecations are no concern of an operator
    from .pool import SshPool

__all__ = ["SshPool"]
