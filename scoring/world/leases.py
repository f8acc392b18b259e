"""How an allowed action ends: it succeeds, it fails, or its lease times out."""

from phigate.scoring.world import observations
from phigate.scoring.world.claims import EFFECT, Cell
from phigate.scoring.world.undo import Undo
from phigate.scoring.world.world import World


def succeed(world: World, undo: Undo) -> None:
    """The effects are final. What the lease set aside is dropped, since it describes the time before."""
    if undo.timed_out:
        _set_lapsed(world, undo, False)
    forget(world, undo)


def fail(world: World, undo: Undo) -> bool:
    """Undoes the effects, except where a later event wrote.

    Returns whether the undo must be kept: a later action that overwrote this one may fail too, and then needs it.
    """
    undos, graph = world.undos, world.graph
    restored: dict[str, dict[str, Cell]] = {}
    overwritten = False
    for entity, attribute in undo.cells:
        writer = undos.writer(entity, attribute)
        if writer == undo.step:
            cell, earlier = undos.cell_before(undo, entity, attribute, world.cell(entity, attribute))
            restored.setdefault(entity, {})[attribute] = cell
            undos.set_writer(entity, attribute, earlier)
        elif writer is not None:
            undo.cells[entity, attribute] = undos.cell_before(undo, entity, attribute)
            overwritten = True
    undo.failed = True
    undos.end_lease(undo)
    for entity, cells in restored.items():
        world.write(entity, cells, undoing=True)
    for edge in undo.edges:
        if graph.writers.get(edge) == undo.step:
            terms, earlier = undos.edge_before(undo, edge)
            world.set_edge(edge, terms if edge.dependent in world.entities else None, earlier)
        elif edge in graph.writers:
            undo.edges[edge] = undos.edge_before(undo, edge)
            overwritten = True
    _release(world, undo)
    if not overwritten:
        forget(world, undo)
    return overwritten


def time_out(world: World, undo: Undo) -> None:
    """No outcome came. The effects stay but count as fully stale, and a late outcome still confirms or undoes them."""
    undo.timed_out = True
    world.undos.end_lease(undo)
    _set_lapsed(world, undo, True)
    _release(world, undo)


def forget(world: World, undo: Undo) -> None:
    """Gives up the means to undo an action."""
    undos = world.undos
    held = [entity for entity in undo.entities() if entity in undos.leases]
    undos.end_lease(undo)
    for entity, attribute in undo.cells:
        if undos.writer(entity, attribute) == undo.step:
            undos.set_writer(entity, attribute, None)
        if not undo.failed and entity in undos.leases:
            undos.supersede(undo, entity, attribute)
    for edge in undo.edges:
        if world.graph.writers.get(edge) == undo.step:
            world.graph.set_writer(edge, None)
    del undos.by_step[undo.step]
    world.journal["undo", undo.step] = None
    for entity in held:
        world.review_holds(entity)


def _release(world: World, undo: Undo) -> None:
    """Ends the hold, and lets in what it kept out."""
    set_aside, undo.set_aside = undo.set_aside, {}
    world.journal["undo", undo.step] = None
    for entity in undo.entities():
        world.review_holds(entity)
    verified = []
    for (entity, attribute, _), claim in set_aside.items():
        if claim is None:
            observations.retract(world, entity, [attribute])
        elif observations.observe(world, entity, {attribute: claim}):
            verified.append(entity)
    for entity in verified:
        world.graph.verify(entity, world.step)


def _set_lapsed(world: World, undo: Undo, lapsed: bool) -> None:
    """Marks the action's effect claims: those that stand, and those that a later action's undo would bring back."""

    def marked(cell: Cell) -> Cell:
        return tuple(c.with_lapsed(lapsed) if (c.source, c.step) == (EFFECT, undo.step) else c for c in cell)

    for entity, attribute in undo.cells:
        writer = world.undos.writer(entity, attribute)
        if writer == undo.step and (cell := world.cell(entity, attribute)):
            world.write(entity, {attribute: marked(cell)})
        while writer in world.undos.by_step and writer > undo.step:
            later = world.undos.by_step[writer]
            replaced, writer = later.cells[entity, attribute]
            later.cells[entity, attribute] = marked(replaced), writer
            world.journal["undo", later.step] = None
