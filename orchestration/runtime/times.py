from datetime import UTC, datetime


def instant(value: datetime | str) -> datetime:
    """A time as a statement gave it. SQLite gives a computed one as text, with no offset."""
    if isinstance(value, datetime):
        return value
    moment = datetime.fromisoformat(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
