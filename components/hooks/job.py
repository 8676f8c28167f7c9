"""One hook on one host: all that running it needs, since a delete has only the state to go by."""

from ..config import Hook, HostSettings, Settings
from ..core.stored import Document


class Job(Document):
    hook: Hook
    # With its whole login.
    host: HostSettings

    @classmethod
    def of(cls, settings: Settings, hook: str, host: str) -> "Job":
        at = next(one for one in settings.hosts if one.name == host)
        # Without the roles, a change of which is no change to the job.
        return cls(
            hook=next(one for one in settings.hooks if one.name == hook).model_copy(update={"roles": None}),
            host=at.model_copy(update={"ssh": at.ssh.over(settings.ssh), "roles": (), "runtime": None}),
        )
