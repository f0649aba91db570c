import json

import numpy as np
import pytest

from berth.framework import Args, FieldError, InputError
from berth.model.convert import convert
from berth_plugins.load.forecast import WINDOW, ForecastArgs, make_forecaster
from berth_plugins.load.forecast.examples import Examples
from berth_plugins.load.forecast.lstm import Lstm
from berth_plugins.load.forecast.smoother import Smoother
from berth_plugins.load.forecast.weights import BUILT_IN, Weights, load_weights, save_weights
from tests.properties.references import forecast as plain
from tests.support.paths import DATA

VERSION_1 = DATA / "forecast-weights-v1.json"
METHODS = ["lastSample", "smoother", "lstm"]
NAN = float("nan")


def forecaster(method, **args):
    return make_forecaster(ForecastArgs(method, **args))


def histories(count):
    """Noise, walks, bursts, steps and flat lines."""
    random = np.random.default_rng(0)
    shapes = [
        lambda: random.random(WINDOW),
        lambda: 0.5 + np.cumsum(random.normal(0, 0.01, WINDOW)),
        lambda: random.random(WINDOW) < 0.1,
        lambda: np.where(np.arange(WINDOW) < random.integers(WINDOW), *random.random(2)),
        lambda: np.full(WINDOW, random.choice([0, 0.3, 1])),
    ]
    rows = [shapes[row % len(shapes)]() for row in range(count)]
    return np.array(rows, np.float32).reshape(count, WINDOW)


@pytest.mark.parametrize("steps_ahead", [1, 6, 59, 60, 1000])
@pytest.mark.parametrize("settings", [(1.0, 32, 4.0), (0.8, 2, 0.5)])
def test_the_smoother_matches_its_reference(settings, steps_ahead):
    history = histories(30)

    expected = [plain.smoother(row, steps_ahead, *settings) for row in history.tolist()]

    assert Smoother(*settings).predict(history, steps_ahead) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("steps_ahead", [1, 6])
def test_the_lstm_matches_its_reference(steps_ahead):
    history = histories(150)  # Whole blocks, and part of one.
    gates, head, _ = load_weights(BUILT_IN)

    found = forecaster("lstm").predict(history, steps_ahead)

    expected = [plain.lstm(row, steps_ahead, gates, head) for row in history.tolist()]
    assert found == pytest.approx(expected, abs=1e-5)


def test_the_lstm_gives_its_furthest_forecast_beyond_what_it_learnt():
    lstm, history = forecaster("lstm"), histories(5)

    assert lstm.predict(history, 100).tolist() == lstm.predict(history, 6).tolist()
    assert lstm.predict(history, 5).tolist() != lstm.predict(history, 6).tolist()


@pytest.mark.parametrize("method", METHODS)
def test_any_history_gives_a_forecast_from_0_to_1_and_is_left_alone(method):
    history = np.random.default_rng(0).choice([NAN, np.inf, -np.inf, -5, 1e30, 0.5], (40, WINDOW))
    history[0] = NAN
    history = np.asfortranarray(history)
    history.flags.writeable = False

    found = forecaster(method).predict(history, 6)

    assert (found.dtype, found.shape) == (np.float32, (40,))
    assert ((found >= 0) & (found <= 1)).all()
    assert forecaster(method).predict(histories(0), 6).shape == (0,)
    with pytest.raises(ValueError, match="rows of 60"):
        forecaster(method).predict(history[:, 1:], 6)


def test_the_largest_weights_that_load_cannot_overflow():
    random = np.random.default_rng(0)
    gates, head = (random.choice([-1e4, 1e4], size).astype("f4") for size in [(73, 256), (65, 1)])

    assert np.isfinite(Lstm(Weights(gates, head, 5)).predict(histories(20), 1)).all()


@pytest.mark.parametrize("method", METHODS)
def test_steady_load_stays_and_a_change_of_units_changes_nothing(method):
    predict, wavering = forecaster(method).predict, 0.25 + histories(1) / 2

    assert predict(np.full((1, WINDOW), 0.4, "f4"), 6) == pytest.approx([0.4], abs=1e-4)
    assert predict(0.8 + wavering / 10, 6) == pytest.approx(
        0.8 + predict(wavering, 6) / 10, abs=1e-4
    )


def test_the_default_sees_through_noise_and_believes_a_jump():
    noise = np.random.default_rng(0).normal(0.5, 0.05, 2000)
    jump = np.array([[*noise[:59] / 10, 0.9]], np.float32)
    default, examples = make_forecaster(ForecastArgs()), Examples([noise], 6)

    assert examples.mean_error(default) < 0.8 * examples.mean_error(forecaster("lastSample"))
    assert default.predict(jump, 6)[0] > 0.8


def test_examples_skip_gaps_and_never_span_two_series():
    examples = Examples([np.array([0.1, 0.2, NAN, 0.5, 0.9]), np.array([0.0, 0.1])], 1)

    assert len(examples) == 3
    assert examples.mean_error(forecaster("lastSample")) == pytest.approx((10 + 40 + 10) / 3)
    assert np.isnan(examples.take(slice(2, 3))[0][0, :-1]).all()


def test_version_1_of_the_weights_means_the_same_for_good(tmp_path):
    history = np.array([[n * n % 17 / 40 + n / 200 for n in range(WINDOW)]], np.float32)
    lstm = forecaster("lstm", weights=str(VERSION_1))

    found = [lstm.predict(history, steps)[0] for steps in (1, 2)]

    assert found == pytest.approx([0.60628, 0.54053], abs=1e-4)
    save_weights(lstm.weights, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(VERSION_1.read_text())


def changed(**fields):
    return json.dumps(json.loads(VERSION_1.read_text()) | fields).encode()


BAD_WEIGHTS = {
    "has version 2, and this Berth reads 1": changed(version=2, gates="another layout"),
    "its format is not": changed(format="other"),
    "gates must have 11 rows of 8": changed(gates=[[0] * 8] * 10),
    "head must have 3 rows of 2": changed(head=[[0, 0], [0], [0, 0]]),
    "head must have 2 to 65 rows": changed(head=[]),
    "rows of 1 to 30 numbers": changed(head=[[0] * 31] * 3),
    "head has a number beyond": changed(head=[[1e39]] * 3),
    "malformed": changed(head=[[NAN]] * 3),
    "sampleSeconds must be above 0": changed(sampleSeconds=0),
    "truncated": changed()[:-20],
    "not utf-8 text": b"\x80\x04\x95 a pickle",
    "larger than 4 MiB": b" " * 5 * 2**20,
}


@pytest.mark.parametrize("said", BAD_WEIGHTS)
def test_bad_weights_are_refused(tmp_path, said):
    (tmp_path / "w.json").write_bytes(BAD_WEIGHTS[said])

    with pytest.raises(InputError, match=rf"w\.json.*{said}"):
        load_weights(tmp_path / "w.json")


class Outer(Args, frozen=True):
    forecast: ForecastArgs


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"method": "arima"}, "forecast.method: 'arima' is not allowed"),
        ({"weights": str(VERSION_1)}, "forecast: weights are for the method 'lstm'"),
        ({"method": "lstm", "weights": "absent"}, "forecast: weights 'absent': cannot be read"),
    ],
)
def test_bad_args_are_refused_with_their_path(args, said):
    with pytest.raises(FieldError, match=said):
        convert({"forecast": args}, Outer)
