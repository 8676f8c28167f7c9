from ..core.resource import Resource
from ..core.steps import Step


class Snapshot(Resource):
    async def plan(self) -> list[Step]:
        return []
