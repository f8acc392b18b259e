"""What a world forgets once no event has used it for `retention.idleWorlds`."""

from phigate.scoring.world.world import World


def is_idle(world: World) -> bool:
    """Whether it is time to forget."""
    return world.now - world.active > world.policy.retention.idle_worlds


def forget(world: World) -> None:
    """Drops branches and the claims that age, with the edges at the entities that thereby go.

    Claims that never age stay, and so does the world's own policy, so that waiting cannot lift a block. Table records
    go by their own expiry.
    """
    for name, branch in sorted(world.branches.by_name.items()):
        if branch.origin is None and name in world.branches.by_name:
            world.branches.remove(name, keep_children=False)
    kept = {
        entity: {attribute: tuple(claim for claim in cell if not claim.decay) for attribute, cell in cells.items()}
        for entity, cells in sorted(world.entities.items())
    }
    going = {entity for entity, cells in kept.items() if not any(cells.values())}
    for edge in sorted(edge for edge in world.graph.edges if edge.dependent in going or edge.upstream in going):
        world.set_edge(edge, None)
    for entity, cells in kept.items():
        if aged := {name: cell for name, cell in sorted(cells.items()) if cell != world.cell(entity, name)}:
            world.write(entity, aged)
