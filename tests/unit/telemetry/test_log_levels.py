import pytest
from msgspec.structs import replace
from structlog import get_logger
from structlog.testing import capture_logs

from berth.engine.decision import ErrorCode, Result
from berth.telemetry import logs
from berth.telemetry.identity import identify
from berth.testing import Harness, make_pod


@pytest.mark.parametrize(
    ("code", "level"), [(ErrorCode.GROUP_ROLLED_BACK, "info"), (ErrorCode.BIND_FAILED, "error")]
)
async def test_a_gang_that_is_tried_again_is_no_fault(code, level, monkeypatch):
    decision = await Harness().schedule(make_pod("p"))
    decision = replace(decision, result=Result.ERROR, error_code=code)
    monkeypatch.setattr(logs, "log", get_logger())

    with capture_logs() as lines:
        logs.log_decision(decision, identify(decision.pod))

    assert [each["log_level"] for each in lines] == [level]
