#!/usr/bin/env python
"""Django's management commands, from the checkout. Installed, the same is `agenda manage`."""

import os
import sys

from django.core.management import execute_from_command_line

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "scheduler_project.settings")
    execute_from_command_line(sys.argv)
