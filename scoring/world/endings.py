"""What becomes of an allowed action's effects: they are confirmed, undone, or left in doubt."""

from phigate.scoring.world import observations
from phigate.scoring.world.claims import Cell
from phigate.scoring.world.undo import SetAside, Undo, marked
from phigate.scoring.world.world import World

_LONG_AGO = 0.0
"""The time of a delete that was set aside. Its own is not kept, so it settles no other action's doubt."""


def confirm(world: World, undo: Undo) -> None:
    """The effects are final. What was set aside is dropped if it describes the time before, and else let in."""
    if undo.unknown_since is not None:
        _mark(world, undo, lapsed=False)
    for entity, attribute in undo.derived:
        observations.vouch_for(world, entity, [attribute], undo.action)
    released = forget(world, undo)
    _let_in(world, {key: claim for key, claim in released.items() if claim is not None and claim.step > undo.step})


def doubt(world: World, undo: Undo) -> None:
    """No one knows how the action ended. Any lease is over, and the effects stay but count as fully stale."""
    if not undo.in_doubt:
        world.undos.hold(undo)
    if undo.unknown_since is None:
        undo.held_until, undo.unknown_since = None, world.now
    world.undos.changed(undo)
    _mark(world, undo, lapsed=True)
    world.review_doubt(undo.entities(), undo.edges)


def undo_effects(world: World, undo: Undo) -> bool:
    """Undoes the effects, except where a later event wrote, and lets in the claims that the action set aside.

    Returns whether the undo must be kept: a later action that overwrote this one may fail too, and then needs it.
    """
    undos, graph = world.undos, world.graph
    undos.let_go(undo)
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
    for entity, cells in restored.items():
        world.write(entity, cells, undoing=True)
    for edge in undo.edges:
        if graph.writers.get(edge) == undo.step:
            world.set_edge(edge, *undos.edge_before(undo, edge))
        elif edge in graph.writers:
            undo.edges[edge] = undos.edge_before(undo, edge)
            overwritten = True
    set_aside, undo.set_aside = undo.set_aside, {}
    undos.changed(undo)
    world.review_doubt(undo.entities(), undo.edges)
    _let_in(world, set_aside)
    if not overwritten:
        forget(world, undo)
    return overwritten


def forget(world: World, undo: Undo) -> SetAside:
    """Gives up the means to undo an action. Returns what the earlier actions that it overwrote had set aside there."""
    undos = world.undos
    released: SetAside = {}
    held = [entity for entity in undo.entities() if entity in undos.holders]
    undos.let_go(undo)
    for entity, attribute in undo.cells:
        if undos.writer(entity, attribute) == undo.step:
            undos.set_writer(entity, attribute, None)
        if entity not in undos.holders:
            continue
        if not undo.failed:
            released |= undos.settle(entity, attribute, before=undo.step)
        elif later := undos.next_holder(undo, entity, attribute):
            # It can stay in doubt for any time, and must not bring this effect back if it fails.
            later.cells[entity, attribute] = undos.cell_before(later, entity, attribute)
            undos.changed(later)
    for edge in undo.edges:
        if world.graph.writers.get(edge) == undo.step:
            world.graph.set_writer(edge, None)
    undos.remove(undo)
    world.review_doubt(held, undo.edges)
    return released


def _let_in(world: World, set_aside: SetAside) -> None:
    verified = []
    for (entity, attribute, _), claim in set_aside.items():
        if claim is None:
            observations.retract(world, entity, [attribute], observed=_LONG_AGO)
        elif observations.observe(world, entity, {attribute: claim}):
            verified.append(entity)
    for entity in verified:
        world.graph.verify(entity, world.step)


def _mark(world: World, undo: Undo, *, lapsed: bool) -> None:
    """Marks the action's effect claims that stand. One that a later undo brings back is marked then."""
    for entity, attribute in undo.cells:
        if world.undos.writer(entity, attribute) == undo.step and (cell := world.cell(entity, attribute)):
            world.write(entity, {attribute: marked(cell, lapsed=lapsed)})
