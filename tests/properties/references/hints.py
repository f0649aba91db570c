from fractions import Fraction

from berth_plugins.hints import kernels
from berth_plugins.hints.kernels import HOT, NOT_READY, ONE, RESERVED, WELL
from tests.properties.references import ROWS, case, column


@case(kernels.fullness)
def fullness(draw):
    # Powers of two, so that no share falls just beside a half.
    pairs = [(column(draw, 0, 600), [2**n for n in column(draw, 0, 6)]) for _ in range(2)]
    expected = [
        round(max(min(Fraction(used[row], size[row]), 1) for used, size in pairs) * ONE)
        for row in range(ROWS)
    ]
    return [], [each for pair in pairs for each in pair], expected


@case(kernels.health)
def health(draw):
    def state(reported, taints, heat, is_measured):
        return reported or (RESERVED if taints else HOT if is_measured and heat > 5 else WELL)

    columns = [column(draw, 0, high) for high in (NOT_READY, 1, 10, 1)]
    return [5], columns, list(map(state, *columns))


@case(kernels.failing_domain)
def failing_domain(draw):
    states, domains = column(draw, WELL, NOT_READY), column(draw, 0, 6)

    def fails(domain):
        own = [state for state, each in zip(states, domains, strict=True) if each == domain]
        return domain != 0 and own.count(WELL) <= sum(state >= HOT for state in own)

    return [], [states, domains], [int(fails(domain)) for domain in domains]


def how_well_met(way, amount, rivals):
    """`rivals` are the amounts of the eligible nodes that it is compared with."""
    low, high = min(rivals), max(rivals)
    match way:
        case kernels.SOME | kernels.NONE:
            return (amount > 0) == (way == kernels.SOME)
        case kernels.FEWEST:
            return 1 if amount <= low else max(high - amount, 0) / max(high - low, 1) / 2
        case kernels.MOST:
            return amount and (1 if amount == high else amount / high / 2)
        case kernels.CHEAPEST:
            return (low / amount) ** 2
    return amount and amount / high
