"""Rules about flags that need no host. Those that depend on what a cluster runs with are in lifecycle/flag_changes."""

from .draft import Draft


def one_way_to_authenticate(settings: Draft) -> None:
    """The API server does not start with both."""
    flags = settings.flags.apiserver
    oidc = [name for name, values in flags.items() if values and name.startswith("oidc-")]
    if oidc and flags.get("authentication-config"):
        settings.findings.add(
            f"{settings.flags.at('apiserver')}.authentication-config",
            f"can't be combined with {', '.join(oidc)}; move those into the file's jwt list",
        )


RULES = (one_way_to_authenticate,)
