import _thread
import threading
import time

import pytest

from gpunodes.adapters.threads import pause


def test_a_signal_that_does_not_wake_a_pause_still_ends_it():
    woken, started = threading.Event(), time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()  # marks the signal as come, and wakes nobody
        pause(100, woken)
    assert time.monotonic() - started < 50
