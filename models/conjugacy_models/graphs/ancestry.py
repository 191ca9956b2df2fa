"""What depends on what in a PyTensor graph. A variable's shape does not count as its values."""

from collections import defaultdict
from collections.abc import Iterable

from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.shape import Shape, Shape_i


def sources(outputs: Iterable[Variable], blockers: Iterable[Variable] = ()) -> set[Variable]:
    """The outputs, and every variable whose values they depend on."""
    stops = set(blockers)

    def parents(variable: Variable) -> list[Variable]:
        return [] if variable in stops else _read_by(variable.owner)

    return set(walk(list(outputs), parents))


def readers(outputs: Iterable[Variable]) -> dict[Variable, set[Apply]]:
    """For each variable, the operations that read its values on the way to these outputs."""
    found = defaultdict(set)
    for variable in sources(outputs):
        for operand in _read_by(variable.owner):
            found[operand].add(variable.owner)
    return found


def _read_by(node: Apply | None) -> list[Variable]:
    if node is None or isinstance(node.op, Shape | Shape_i):
        return []
    return node.inputs
