"""Says at which level of its topology a group lacks room."""

import numpy as np

from berth.engine.actions.gang.areas import Areas
from berth.engine.actions.gang.room import NOWHERE, Parts
from berth.engine.actions.gang.tree import Branch
from berth.state.kernel import Ints


def shortfall(areas: Areas, branch: Branch, rows: Ints, where: str = "the cluster") -> str:
    """Such as "the best rack has 3 of the 4 nodes that decode needs". "" if the counts allow it."""
    room, name = areas.room, branch.terms.name or "it"
    if room.copies(branch, Parts.whole(rows))[0]:
        return ""
    classes = [alike for alike in branch.alike_children() if alike[0].is_needed]
    for alike in classes:
        if alike[0].terms.required and (own := shortfall(areas, alike[0], rows, where)):
            return own
    if level := branch.terms.required:
        pin = areas.layout.pin(branch, level)
        parts, _ = areas.layout.divide(Parts.whole(rows), level, pin)
        if pin == NOWHERE:
            return f"{name} has running pods that are in no {level.name}"
        if not parts.size:
            return f"no node is in a {level.name}, which {name} needs"
        whole = [np.minimum(room.copies(each[0], parts), len(each)) for each in classes]
        best = np.lexsort([room.pods(branch, parts), sum(whole, np.zeros(parts.size))])[-1]
        rows = parts.rows[parts.numbers == best]
        where = f"the {level.name} of its running pods" if pin else f"the best {level.name}"
    for alike in classes:
        first, needed = alike[0], sum(each.is_needed for each in alike)
        if (copies := room.copies(first, Parts.whole(rows))[0]) < needed:
            if not copies:
                return shortfall(areas, first, rows, where)
            each = f", each in one {first.terms.required.name}" if first.terms.required else ""
            like = f"subgroups like {first.terms.name}"
            return f"{where} has room for {copies:,} of the {needed:,} {like}{each}"
    pods, size = room.pods(branch, Parts.whole(rows))[0], branch.size
    if pods >= size:
        return f"{where} lacks room for all the {size:,} pods that {name} needs together"
    if pods and all(room.slots(kind, rows).max() <= 1 for kind in branch.offered):
        return f"{where} has {pods:,} of the {size:,} nodes that {name} needs"
    return f"{where} has room for {pods:,} of the {size:,} pods that {name} needs"


def crowding(root: Branch) -> str:
    """For when the counts allow each subgroup, and the search has found no room for them all."""
    levels = [each.terms.required for child in root.children for each in child]
    names = dict.fromkeys(each.name for each in levels if each)
    return f"its subgroups do not all fit with each in one {' or '.join(names)}" if names else ""
