"""Settings for the garbage collector and the allocator."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 32 * 2**20


def settle_heap(*, after_reload: bool = False) -> None:
    """Call once the cluster is loaded, and with `after_reload` once an engine has been dropped."""
    if after_reload:
        gc.unfreeze()
        gc.collect()
    # Most of what is loaded lives on, and each full collection would walk all of it.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    if platform.libc_ver()[0] == "glibc":
        # glibc would give each large temporary array back to the system, and faulting its pages in
        # again costs more than the kernels that use it.
        for setting in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(setting, _KEPT_BYTES)
