"""Plain references for the plugins' kernels. Every module here is loaded."""

from hypothesis import strategies as st

ROWS = 19
CASES = {}


def case(kernel):
    """Registers `draw -> (params, columns, expected)` as a kernel's reference."""
    return lambda function: CASES.setdefault(kernel, function)


def column(draw, low, high):
    return draw(st.lists(st.integers(low, high), min_size=ROWS, max_size=ROWS))


def numbers(draw, low, high, most=3, least=1):
    return draw(st.lists(st.integers(low, high), min_size=least, max_size=most))
