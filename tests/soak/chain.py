"""One change, run again after every stop until a run gets through."""

import copy

from tests.support.stack import gist

from .choosers import Once
from .guarantees import Guarantees
from .run import Run


def chain(stack, scenario, chooser, tell=print, fault=None, second_thoughts=None):
    """Returns the stops. `second_thoughts` is a source of randomness, if the settings are to be edited on the way."""
    before = copy.deepcopy(stack.config)
    scenario.begin(stack)
    stops = []
    with Guarantees(stack, scenario.continuous) as guarantees:

        def run(chooser):
            """Whether it was stopped."""
            one = Run(stack, chooser, guarantees.look, guarantees.excuse)
            try:
                succeeded = one(scenario.command(stack), fault)
            finally:
                for point, stop in one.stops:
                    tell(f"{scenario.name}: {stop.way}{f' {stop.delay:.3f} s past' if stop.delay else ''} {point}")
            stops.extend(one.stops)
            guarantees.whole_files()
            survivable = all(stop.way == "cut" for _, stop in one.stops)
            assert succeeded or one.stops, f"it does not converge:\n{gist(one.said)}"
            return not (succeeded and survivable)

        if second_thoughts and scenario.second_thoughts_after:
            wanted = copy.deepcopy(stack.config)
            assert run(Once(stack, second_thoughts, "after", scenario.second_thoughts_after))
            tell(f"{scenario.name}: the settings are edited")
            scenario.think_again(stack, before)
            assert not run(Once(stack, second_thoughts, None, None))
            scenario.finish(stack, guarantees)
            stack.config = wanted
        while run(chooser):
            pass
        scenario.finish(stack, guarantees)
    return stops
