import asyncio
import os
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from hypothesis import settings

# Kernels have no bounds checks of their own. Checked builds get a cache apart from the usual one.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / ".numba_cache")
for name in [name for name in os.environ if name.startswith("OTEL_")]:
    del os.environ[name]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Later versions have these by default. They add fields and kinds that most tests leave out.
GATES = [
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
    "MutatingAdmissionPolicy",
]
NEWER_FEATURES = [
    f"--feature-gates={','.join(f'{each}=true' for each in GATES)}",
    "--runtime-config=resource.k8s.io/v1alpha3=true,admissionregistration.k8s.io/v1beta1=true",
]
COMPILE = "from berth.daemon.compiling import compile_side_by_side as run; run()"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """With an empty cache, every worker would compile the same kernels at the same time."""
    subprocess.run([sys.executable, "-c", COMPILE], check=False)


@pytest.fixture(scope="session")
def plane():
    """One control plane for all tests. Set BERTH_BINARIES to use programs of your own."""
    from berth.tools.sandbox.binaries import find_binaries
    from berth.tools.sandbox.control_plane import ControlPlane

    named = os.environ.get("BERTH_BINARIES")
    with asyncio.Runner() as runner:
        binaries = runner.run(find_binaries(Path(named) if named else None))
        stack = AsyncExitStack()
        running = ControlPlane.running(binaries, NEWER_FEATURES)
        yield runner.run(stack.enter_async_context(running))
        runner.run(stack.aclose())


@pytest.fixture
async def cluster(plane, tmp_path):
    """The shared control plane, emptied after the test, and whatever the test starts on it."""
    from tests.support.live import LiveCluster

    async with LiveCluster.on(plane, tmp_path) as live:
        yield live


@pytest.fixture
async def create_extra(cluster):
    """Creates an object of a kind that `cluster` does not clear away, and deletes it afterwards."""
    from tests.support.extras import extras_on

    async with extras_on(cluster) as create:
        yield create
