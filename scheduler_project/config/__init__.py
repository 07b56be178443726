"""Agenda's settings: read from config.ini and the environment, and checked before anything starts."""

from scheduler_project.config.errors import ConfigError
from scheduler_project.config.loading import load_config
from scheduler_project.config.schema import Config

__all__ = ["Config", "ConfigError", "load_config"]
