"""A depth-first search for members' nodes, by resources, open nodes, domains and minimums.

It can be stopped and resumed, so that a worker can run it, and so that a placement which the
filters then refuse is only a dead end.
"""

from berth.state.kernel import INT, MATRIX, VECTOR, Ints, compiled

#: The columns of `members`. A twin could swap places with the member before it.
KIND, BRANCH, ROLE, IS_TWIN = range(4)
#: The columns of `branches`, in which a parent comes before its children. `LEVEL` is a row of
#: `domains`, or -1. The last two say how many of its members and children it can do without.
PARENT, LEVEL, PIN, SPARE_MEMBERS, SPARE_CHILDREN = range(5)
#: The cells of `progress`. The budget counts visits to nodes.
DEPTH, BUDGET = range(2)
FOUND, EXHAUSTED, OUT_OF_BUDGET = range(3)
UNTRIED = -1
#: The rows of `scratch`, which is as wide as there are branches or roles, and begins as zeros.
_FIXED, _INSIDE, _ROLES, _OWN, _CHILDREN, _HAS_PODS, SCRATCH_ROWS = range(7)


@compiled(allocates=False)
def _keeps_minimums(
    members: Ints,
    branches: Ints,
    spares: Ints,
    scratch: Ints,
    choices: Ints,
    known: int,
    nodes: int,
    skips_the_rest: bool,
) -> bool:
    """Whether the first choices, of which `nodes` leaves a member out, can still be enough."""
    roles, own, children = scratch[_ROLES], scratch[_OWN], scratch[_CHILDREN]
    has_pods, last = scratch[_HAS_PODS], len(spares) - 1
    for role in range(len(spares)):
        roles[role] = spares[role]
    for branch in range(len(branches)):
        own[branch] = branches[branch, SPARE_MEMBERS]
        children[branch] = branches[branch, SPARE_CHILDREN]
        has_pods[branch] = 0
    for member in range(len(members)):
        if member < known and choices[member] < nodes:
            has_pods[members[member, BRANCH]] = 1
        elif member < known or skips_the_rest:
            own[members[member, BRANCH]] -= 1
            roles[members[member, ROLE]] -= 1
            roles[last] -= 1
    for role in range(len(spares)):
        if roles[role] < 0:
            return False
    for branch in range(len(branches) - 1, -1, -1):
        parent = branches[branch, PARENT]
        if own[branch] < 0 or children[branch] < 0:
            if has_pods[branch] or parent < 0:
                return False
            children[parent] -= 1
        elif parent >= 0:
            has_pods[parent] |= has_pods[branch]
    return True


@compiled(allocates=False)
def _covers(free: Ints, needs: Ints) -> bool:
    is_enough = True
    for resource in range(len(needs)):
        is_enough &= free[resource] >= needs[resource]
    return is_enough


@compiled(allocates=False)
def _is_room_left(free: Ints, demand: Ints, least: Ints) -> bool:
    """Room in which not even the least of the members would fit is of no use."""
    for resource in range(len(demand)):
        lacking = demand[resource]
        for node in range(len(free)):
            if lacking <= 0:
                break
            if _covers(free[node], least):
                lacking -= free[node, resource]
        if lacking > 0:
            return False
    return True


@compiled(allocates=False)
def _is_in_its_domains(
    branches: Ints, domains: Ints, scratch: Ints, branch: int, node: int
) -> bool:
    while branch >= 0:
        level = branches[branch, LEVEL]
        if level >= 0:
            fixed = scratch[_FIXED, branch] if scratch[_INSIDE, branch] else branches[branch, PIN]
            if domains[level, node] == 0 or (fixed != 0 and fixed != domains[level, node]):
                return False
        branch = branches[branch, PARENT]
    return True


@compiled(INT(*[MATRIX] * 9, *[VECTOR] * 4), nogil=True, allocates=False)
def advance(
    members: Ints,
    branches: Ints,
    needs: Ints,
    is_open: Ints,
    domains: Ints,
    demand: Ints,
    least: Ints,
    free: Ints,
    scratch: Ints,
    classes: Ints,
    spares: Ints,
    choices: Ints,
    progress: Ints,
) -> int:
    """Go on to the next placement, after `choices[: progress[DEPTH] + 1]`.

    `needs` and `is_open` are by kind. `demand` and `least` are the sum and the minimum of what the
    members from each one on need. `free` is each node's room with no member placed, and is used up.
    Neighbouring nodes of one class are interchangeable while their room is equal. `spares` says how
    many members of each role can be left out, and last how many in all. A choice is a node, or one
    past the last to leave the member out.
    """
    count, nodes, has_slack = len(members), len(free), spares[len(spares) - 1] > 0
    depth, resumed_at = 0, progress[DEPTH]
    while depth >= 0:
        progress[DEPTH] = depth
        if depth >= resumed_at:
            resumed_at = 0
            if depth == count:
                return FOUND
            is_new = choices[depth] == UNTRIED
            if (
                has_slack
                and is_new
                and _keeps_minimums(members, branches, spares, scratch, choices, depth, nodes, True)
            ):
                return FOUND
            if progress[BUDGET] <= 0:
                return OUT_OF_BUDGET
            progress[BUDGET] -= nodes + 8 + has_slack * 3 * count
            kind, branch = members[depth, KIND], members[depth, BRANCH]
            lowest = choices[depth - 1] if members[depth, IS_TWIN] else 0
            node = max(lowest, choices[depth] + 1)
            if is_new and not has_slack and not _is_room_left(free, demand[depth], least[depth]):
                node = nodes
            while node < nodes and not (
                is_open[kind, node]
                and _covers(free[node], needs[kind])
                and _is_in_its_domains(branches, domains, scratch, branch, node)
                and not (
                    node > lowest
                    and classes[node] == classes[node - 1]
                    and _covers(free[node], free[node - 1])
                    and _covers(free[node - 1], free[node])
                )
            ):
                node += 1
            choices[depth] = node
            while (
                has_slack
                and choices[depth] <= nodes
                and not _keeps_minimums(
                    members, branches, spares, scratch, choices, depth + 1, nodes, False
                )
            ):
                choices[depth] = max(choices[depth] + 1, nodes)
        sign = 1
        if choices[depth] > nodes - (not has_slack):
            choices[depth] = UNTRIED
            depth, sign = depth - 1, -1
        if depth >= 0 and choices[depth] < nodes:
            node, branch = choices[depth], members[depth, BRANCH]
            for resource in range(free.shape[1]):
                free[node, resource] -= sign * needs[members[depth, KIND], resource]
            # A branch's first member fixes its domain, until the last has left.
            while branch >= 0:
                scratch[_INSIDE, branch] += sign
                if branches[branch, LEVEL] >= 0:
                    scratch[_FIXED, branch] = domains[branches[branch, LEVEL], node]
                branch = branches[branch, PARENT]
        depth += sign > 0
    return EXHAUSTED
