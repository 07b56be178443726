class ConfigError(Exception):
    """A setting is wrong. The message names it and never shows its value if that may be a secret."""


class NoDatabase(Exception):
    """The SQLite database is absent or empty, most often because the command ran in the wrong folder."""

    def __init__(self, path: str, state: str) -> None:
        super().__init__(
            f"The database {path} {state}. Go to the folder where `agenda up` runs, or check AGENDA_HOME, "
            "--config and DATABASE_URL. For a new installation, run `agenda migrate`."
        )
