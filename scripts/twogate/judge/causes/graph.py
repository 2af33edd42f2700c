"""Who calls whom, and what is not known of that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from twogate.model.changes import Call


class Graph:
    """`calls` are declared or traced, so a component that they name has known relations.

    `hints` are single calls, such as an error shows. They say nothing of a component's others.
    """

    def __init__(self, calls: Iterable[Call] = (), hints: Iterable[Call] = ()) -> None:
        self.calls = tuple(sorted({call for call in calls if call[0] != call[1]}))
        self.hints = tuple(sorted({h for h in hints if h[::-1] not in self.calls} - {*self.calls}))
        self.components = {name for call in self.calls for name in call}
        self._callees: dict[str, list[str]] = defaultdict(list)
        self._callers: dict[str, list[str]] = defaultdict(list)
        self._below: dict[str, dict[str, int]] = {}
        for caller, callee in (*self.calls, *self.hints):
            self._callees[caller].append(callee)
            self._callers[callee].append(caller)

    def with_hints(self, more: Iterable[Call]) -> "Graph":
        return Graph(self.calls, [*self.hints, *more])

    def callees(self, component: str) -> Sequence[str]:
        return self._callees.get(component, ())

    def callers(self, component: str) -> Sequence[str]:
        return self._callers.get(component, ())

    def below(self, component: str) -> Mapping[str, int]:
        """Return all that it waits for, each with the number of calls in between."""
        if component not in self._below:
            depths, queue = {component: 0}, [component]
            for caller in queue:
                for callee in self.callees(caller):
                    if callee not in depths:
                        depths[callee] = depths[caller] + 1
                        queue.append(callee)
            self._below[component] = {name: depth for name, depth in depths.items() if depth}
        return self._below[component]

    def knows(self, *components: str) -> bool:
        """Return whether it is known how these components are related, if at all."""
        return self.components.issuperset(components)

    def may_call(self, caller: str, callee: str) -> bool:
        """Return whether one waits for the other, or nothing says that it does not."""
        if caller == callee or callee in self.below(caller):
            return caller != callee
        return not self.knows(caller, callee) and caller not in self.below(callee)
