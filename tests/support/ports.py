"""Loopback ports that nobody else takes between choosing one and listening on it."""

import atexit
import random
import socket
from collections import deque

# Below the range from which kernels number outgoing connections and bind(0).
PORTS = range(15000, 32000)
MOST_RESERVED = 200

_random = random.SystemRandom()  # Tests seed the shared generator, and would all pick the same ports.
_reservations = deque()


def free_port():
    """Holding the UDP port of the same number tells other test processes that the TCP port is taken."""
    for port in _random.sample(PORTS, 500):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            with socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        _release(keep=MOST_RESERVED)
        return port
    raise OSError("no free port on loopback")


@atexit.register
def _release(keep=0):
    while len(_reservations) > keep:
        _reservations.popleft().close()
