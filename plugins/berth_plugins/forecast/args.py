"""Chooses a method of forecasting."""

from typing import Literal

from berth.framework import Args
from berth_plugins.forecast.forecaster import Forecaster, LastSample
from berth_plugins.forecast.smoother import Smoother


class ForecastArgs(Args, frozen=True):
    method: Literal["lastSample", "smoother"] = "smoother"


def make_forecaster(args: ForecastArgs) -> Forecaster:
    return LastSample() if args.method == "lastSample" else Smoother()
