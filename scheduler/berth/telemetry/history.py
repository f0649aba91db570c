"""The last decision on each of the most recent pods. The daemon serves it to `berth explain`."""

import time
from collections import OrderedDict
from typing import Any

import msgspec

from berth.model.pod import Pod

ROUTE = "/decisions"
VERSION = 1

_encode = msgspec.json.Encoder(enc_hook=str).encode


class History:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        # As JSON, which keeps no pod alive and gives the garbage collector nothing to visit.
        self._by_pod: OrderedDict[str, bytes] = OrderedDict()

    def record(self, pod: Pod, fields: dict[str, Any]) -> None:
        """`fields` are those of the decision's log line."""
        if not self._capacity:
            return
        fields.pop("exc_info", None)
        fields["uid"], fields["time"] = pod.metadata.uid, time.time()
        key = fields["pod"]
        try:
            self._by_pod[key] = _encode(fields)
        except UnicodeEncodeError:
            # A plugin's message has a lone surrogate. An older record must not stand in for it.
            self._by_pod.pop(key, None)
            return
        self._by_pod.move_to_end(key)
        if len(self._by_pod) > self._capacity:
            self._by_pod.popitem(last=False)

    def answer(self, pod_key: str, *, leading: bool) -> bytes:
        decision = msgspec.Raw(self._by_pod.get(pod_key, b"null"))
        return _encode(
            {
                "version": VERSION,
                "leading": leading,
                "capacity": self._capacity,
                "decision": decision,
            }
        )
