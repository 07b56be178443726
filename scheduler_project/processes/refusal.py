import os

import click


class CannotStart(click.ClickException):
    """A restart would not help. `agenda up` stops every role when one exits with this status, 78."""

    exit_code = os.EX_CONFIG
