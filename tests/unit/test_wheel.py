"""What the wheel holds."""

import subprocess
import sys
import zipfile
from pathlib import PurePosixPath

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.paths import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(path) as file:
        yield file


def test_it_holds_two_packages_and_nothing_that_trains_the_hint_tagger(wheel):
    paths = [PurePosixPath(name) for name in wheel.namelist()]
    packages = {path.parts[0] for path in paths if not path.parts[0].endswith(".dist-info")}
    corpus = {path.name for path in ROOT.glob("plugins/hint_training/corpus/*/*.txt")}

    assert packages == {"berth", "berth_plugins"}
    assert PurePosixPath("berth/tools/ui/page/map/map.js") in paths
    assert corpus
    assert corpus.isdisjoint(path.name for path in paths)
    assert [str(path) for path in paths if "training" in str(path)] == [
        "berth_plugins/load/forecast/training.py"  # For `berth forecast train`.
    ]


READ_A_HINT = """
import sys
sys.path.insert(0, sys.argv[1])
sys.modules["autograd"] = sys.modules["hint_training"] = None
from berth_plugins.hints import language, rules, vocabulary
print(language.__file__)
print(rules.describe_all(language.understand("sperad over nodes", vocabulary.Vocabulary()).rules))
"""


def test_it_reads_a_hint_without_the_corpus_or_autograd(wheel, tmp_path):
    wheel.extractall(tmp_path, [each for each in wheel.namelist() if "berth_plugins/" in each])

    said = subprocess.check_output([sys.executable, "-c", READ_A_HINT, tmp_path], text=True)

    assert said.startswith(str(tmp_path))
    assert said.endswith("\nspread over nodes\n")
