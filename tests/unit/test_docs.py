import re
import runpy
from pathlib import Path

from berth.engine.decision import ErrorCode

ROOT = Path(__file__).parents[2]


async def test_the_plugin_guides_examples_pass_their_own_tests(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    (tmp_path / "guide.py").write_text("\n".join(blocks))

    tests = [
        v for k, v in runpy.run_path(str(tmp_path / "guide.py")).items() if k.startswith("test_")
    ]

    assert len(tests) == 2
    for test in tests:
        await test()
    assert (ROOT / "plugins/examples/sriov/berth_sriov.py").read_text().endswith(blocks[0])


def test_every_error_code_is_documented():
    page = (ROOT / "docs/observability.md").read_text()

    assert set(re.findall(r"SCHED_\w+", page)) == set(ErrorCode)
