import time


def wait_until(condition, timeout=60, message=None, *, interval=0.05):
    """Poll until `condition()` is truthy, and return that. `message` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = message() if callable(message) else message or "the condition did not come true"
            raise AssertionError(f"After {timeout:g} s: {what} (last value: {value!r})")
        time.sleep(interval)
    return value
