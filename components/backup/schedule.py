from ..config import HostSettings
from ..core.facts import Facts
from ..core.resource import Resource
from ..core.steps import Step


class Schedule(Resource):
    async def plan(self) -> list[Step]:
        return []


def remove(host: HostSettings, facts: Facts) -> list[Step]:
    return []


def strip_keys(host: HostSettings, facts: Facts) -> list[Step]:
    return []
