"""Settles whether a pool process has taken a run of an offer, or the main process has taken it back."""

import os


class Tickets:
    """A count in the kernel, shared by those two. Each ticket goes to one of them, and neither ever waits."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        os.set_inheritable(descriptor, False)

    @classmethod
    def create(cls) -> "Tickets":
        return cls(os.eventfd(0, os.EFD_SEMAPHORE | os.EFD_NONBLOCK))

    def add(self, count: int) -> None:
        os.eventfd_write(self.descriptor, count)

    def take(self) -> bool:
        try:
            return bool(os.eventfd_read(self.descriptor))
        except BlockingIOError:
            return False

    def take_all(self) -> int:
        return sum(iter(self.take, False))

    def close(self) -> None:
        os.close(self.descriptor)
