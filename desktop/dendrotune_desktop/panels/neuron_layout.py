"""Where each compartment is drawn."""

from dendrotune.neuron.tree import Tree


def grid_places(tree: Tree, columns: int) -> list[tuple[int, int]]:
    """(column, lane) of each compartment. A chain snakes; a branch opens a lane of its own."""
    if tree.is_chain:
        rows = (divmod(i, columns) for i in range(tree.size))
        return [(columns - 1 - at if lane % 2 else at, lane) for lane, at in rows]
    depth, reach = tree.distances(0).tolist(), [0] * tree.size
    for compartment in sorted(range(tree.size), key=depth.__getitem__, reverse=True):
        reach[compartment] = max(
            (reach[c] for c in tree.children(compartment)), default=depth[compartment]
        )
    places, taken = {0: (0, 0)}, set[tuple[int, int]]()

    def lay_path(first: int, lane: int) -> None:
        """The longest way on from `first` stays in one lane; its twigs go below, last first."""
        path = [first]
        while children := tree.children(path[-1]):
            path.append(max(children, key=reach.__getitem__))
        span = range(depth[first], depth[path[-1]] + 1)
        lane = max([lane, *(used + 1 for column, used in taken if column in span)])
        for compartment in path:
            places[compartment] = (depth[compartment], lane)
            taken.add(places[compartment])
        for compartment in reversed(path):
            for child in tree.children(compartment):
                if child not in path:
                    lay_path(child, lane + 1)

    lay_path(0, 0)
    return [places[i] for i in range(tree.size)]
