import math
from fractions import Fraction

from hypothesis import strategies as st

from berth_plugins.hints import kernels
from berth_plugins.hints.kernels import HOT, NOT_READY, ONE, RESERVED, UNLISTED, WELL
from tests.properties.references import ROWS, case, column, numbers


@case(kernels.fullness)
def fullness(draw):
    # Powers of two, so that no share falls just beside a half.
    pairs = [(column(draw, 0, 600), [2**n for n in column(draw, 0, 6)]) for _ in range(2)]
    expected = [
        round(max(min(Fraction(used[row], size[row]), 1) for used, size in pairs) * ONE)
        for row in range(ROWS)
    ]
    return [], [each for pair in pairs for each in pair], expected


@case(kernels.lasting_first)
def lasting_first(draw):
    lasting, old = column(draw, 0, 9), column(draw, 0, 5000)
    expected = [4096 * new + min(rest, 4095) for new, rest in zip(lasting, old, strict=True)]
    return [], [lasting, [sum(pair) for pair in zip(lasting, old, strict=True)]], expected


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


def replicas_in(counts, domains):
    """The domain of each replica."""
    return [domain for domain, count in zip(domains, counts, strict=True) for _ in range(count)]


def count_or_percent(draw):
    return draw(st.sampled_from([(1, 0), (3, 0), (9, 0), (0, 25), (0, 50), (0, 70), (1, 10)]))


@case(kernels.over_cap)
def over_cap(draw):
    counts, domains = column(draw, 0, 2), column(draw, 0, 4)
    (count, percent), placed = count_or_percent(draw), replicas_in(counts, domains)

    def excess(after, domain):
        most = max(count, math.floor(Fraction(percent, 100) * len(after)))
        return domain and max(after.count(domain) - most, 0)

    return [count, percent], [counts, domains], [excess([*placed, d], d) for d in domains]


@case(kernels.under_floor)
def under_floor(draw):
    counts, selected = column(draw, 0, 2), column(draw, 0, 1)
    (count, percent), placed = count_or_percent(draw), replicas_in(counts, selected)
    is_short = sum(placed) < max(count, Fraction(percent, 100) * (len(placed) + 1))
    return [count, percent], [counts, selected], [int(is_short and not each) for each in selected]


@case(kernels.too_few_domains)
def too_few_domains(draw):
    counts, domains, least = column(draw, 0, 1), column(draw, 0, 6), draw(st.integers(2, 6))
    used = set(replicas_in(counts, domains)) - {0}
    return [least], [counts, domains], [int(len(used) < least and d in used) for d in domains]


@case(kernels.place_in_line)
def place_in_line(draw):
    wanted = numbers(draw, 0, 6, most=4, least=2)
    counts, choices = column(draw, 0, 1), column(draw, 0, len(wanted))
    turns = [0, *(0 if count else 8 ** draw(st.integers(0, 2)) for count in wanted)]
    placed = replicas_in(counts, choices)
    unfilled = [n for n, count in enumerate(wanted, 1) if placed.count(n) < count]

    def place(choice):
        if choice in unfilled:
            return unfilled.index(choice)
        if choice == 0 and not all(wanted):
            return UNLISTED
        return len(unfilled) + sum(turns[other] > turns[choice] for other in set(choices))

    return wanted, [counts, choices, [turns[n] for n in choices]], list(map(place, choices))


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
