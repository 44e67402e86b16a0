"""Waiting, and time as Kubernetes writes it."""

import time


def wait_for(predicate, timeout=30, interval=0.02):
    """Return the first truthy value of `predicate()`."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s: {source_of(predicate)}")
        time.sleep(interval)
    return value


def source_of(function):
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)


def timestamp(seconds_ago=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))
