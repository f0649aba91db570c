import pytest

from berth.model.decode import from_plain
from berth_plugins.dynamic_resources.model import Device
from berth_plugins.dynamic_resources.selectors import Selector
from berth_plugins.dynamic_resources.traits import traits_of
from tests.support.devices import ATTRIBUTES, CAPACITY, DRIVER, make_device


def traits(**attributes):
    return traits_of(DRIVER, from_plain(make_device("d", **attributes), Device))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f'{CAPACITY}.memory == quantity("16384Mi")', True),
        (f'{CAPACITY}.memory.isGreaterThan(quantity("17G"))', True),
        (f'{CAPACITY}.memory.sub(1).compareTo(quantity("16Gi")) == -1', True),
        ('quantity("1500m").isInteger() || isQuantity("1GB")', False),
        (f'{ATTRIBUTES}.firmware.isGreaterThan(semver("1.9.0"))', True),
        ('semver("1.0.0-rc.9").isLessThan(semver("1.0.0-rc.10"))', True),
        ('semver("1.0.0-rc.1").isLessThan(semver("1.0.0"))', True),
        ('semver("1.0.0+a") == semver("v01.0", true)', True),
        ('isSemver("1.2")', False),
        ("[3, 1].min() + [3, 1].sum() == 5 && sets.intersects([1, 2], [2])", True),
        ('has(device.attributes["other.example.com"].x)', False),
        (
            '"other.example.com" in device.attributes && device.attributes["other.example.com"].x',
            False,
        ),
        (f"{ATTRIBUTES}.absent", "CEL runtime error: no such key: absent"),
        (f"{ATTRIBUTES}.model", "CEL runtime error: CEL result of type string"),
        (f'{ATTRIBUTES}.firmware.isLessThan(quantity("1"))', "CEL runtime error: no such overload"),
        ('url("https://example.com").getHost() == ""', "CEL compile error"),
    ],
)
def test_expression(expression, expected):
    answer = Selector(expression).evaluate(traits(model="big", firmware={"version": "1.10.0"}))

    assert answer is expected if isinstance(expected, bool) else answer.startswith(expected)


def test_an_answer_serves_devices_that_differ_only_in_what_was_not_read():
    selector = Selector(f'{ATTRIBUTES}.model == "big"')
    selector.evaluate(traits(model="big", serial=1))

    assert selector.remembered(traits(model="big", serial=2)) is True
    assert selector.remembered(traits(model="small", serial=1)) is None


@pytest.mark.parametrize(
    "expression",
    [
        f"cel.bind(gpu, {ATTRIBUTES}, gpu.serial == 1)",
        f'{ATTRIBUTES}["serial"] == 1',
        f"{ATTRIBUTES}.size() == 1",
    ],
)
def test_an_answer_is_not_shared_when_the_text_hides_what_is_read(expression):
    selector = Selector(expression)

    assert selector.evaluate(traits(serial=1)) is True
    assert selector.remembered(traits(serial=2, other=1)) is None
