from typing import Any

from django.contrib.auth.backends import ModelBackend


class WithoutPassword(ModelBackend):
    """Keeps the sessions that the identity provider or a sign-in link began. It accepts no credentials."""

    def authenticate(self, *args: Any, **kwargs: Any) -> None:
        return None

    async def aauthenticate(self, *args: Any, **kwargs: Any) -> None:
        return None
