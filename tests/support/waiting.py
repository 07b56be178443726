import time


def wait_until(condition, timeout=60, message=None, *, interval=None):
    """Poll until `condition()` is truthy, and return that. `message` may be a function, called on failure."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        if waited > timeout:
            what = message() if callable(message) else message or "the condition did not come true"
            raise AssertionError(f"After {timeout:g} s: {what} (last value: {value!r})")
        time.sleep(_pause_after(waited) if interval is None else interval)
    return value


def distant_hour():
    """For a daily trigger that must not fire during a test, in UTC or a zone within some hours of it."""
    return (time.gmtime().tm_hour + 12) % 24


def _pause_after(waited):
    """It grows, since twenty queries a second take a quarter of a core from what is being waited for."""
    return min(max(waited / 8, 0.05), 0.2)
