import asyncio
import logging
import os
import signal

# Less than the 30 s after which Kubernetes kills a pod.
_GRACE = 25

log = logging.getLogger("trueup.worker")


def stop_signal() -> asyncio.Event:
    """Set by SIGINT or SIGTERM."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def begin_stopping() -> None:
    """Bounds the wait for writes on the wire, and for a Temporal that is down. Leaving early is only a crash."""
    log.info("stopping: handing the steps in flight back to Temporal")
    loop = asyncio.get_running_loop()
    loop.call_later(_GRACE, _leave)
    loop.add_signal_handler(signal.SIGINT, _leave)


def _leave() -> None:
    log.warning("stopping without waiting any longer. The next worker takes up what was in flight")
    os._exit(1)
