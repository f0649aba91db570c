"""The search, with its pruning and pauses, against trying everything."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from berth.model.decode import from_plain
from berth_plugins.dynamic_resources.allocator import Meter, Stock, allocate
from berth_plugins.dynamic_resources.demand import Option
from berth_plugins.dynamic_resources.model import Device
from berth_plugins.dynamic_resources.traits import traits_of
from tests.support.devices import ATTRIBUTES, DRIVER, make_device

COLOURS = {(): (0, 1), (f"{ATTRIBUTES}.colour == 0",): (0,), (f"{ATTRIBUTES}.colour == 1",): (1,)}

options = st.builds(
    Option,
    st.just("r"),
    st.just("gpu"),
    st.just(()),
    st.sampled_from(list(COLOURS)),
    st.integers(1, 2),
    st.sampled_from([False, False, True]),
    st.sampled_from([(), ((0, f"{DRIVER}/numa"),)]),
)


def tuples_of(items):
    return st.lists(items, min_size=1, max_size=2).map(tuple)


def first_allocation(demand, devices, taken, places, picks=()):
    if not places:
        return list(picks)
    (claim, request), *rest = places
    for number, option in enumerate(demand[claim][request]):
        for chosen in combinations(range(len(devices)), option.amount):
            if option.admin_access:
                closed = {device for owner, _, _, device in picks if owner == claim}
            else:
                closed = taken | {device for *_, device in picks}
            more = (*picks, *((claim, request, number, device) for device in chosen))
            numas = {
                devices[d][1] for c, r, o, d in more if c == claim and demand[c][r][o].constraints
            }
            if (
                closed.isdisjoint(chosen)
                and all(devices[device][0] in COLOURS[option.selectors] for device in chosen)
                and len(numas) <= 1
                and (found := first_allocation(demand, devices, taken, rest, more))
            ):
                return found
    return None


@settings(max_examples=300)
@given(
    demand=tuples_of(tuples_of(tuples_of(options))),
    devices=st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=4, max_size=7),
    taken=st.sets(st.integers(0, 6), max_size=2),
)
def test_the_search_finds_the_first_allocation_that_exists(demand, devices, taken):
    made = [from_plain(make_device("d", colour=c, numa=n), Device) for c, n in devices]
    stock = Stock([traits_of(DRIVER, each) for each in made], sum(1 << each for each in taken))
    places = [(c, r) for c, requests in enumerate(demand) for r in range(len(requests))]

    search = allocate(demand, stock, Meter(0))
    try:
        while True:
            next(search)
    except StopIteration as done:
        found = done.value

    assert found == first_allocation(demand, devices, taken, places)
