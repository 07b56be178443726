class ConfigError(Exception):
    """A setting is wrong. The message names it and never shows its value if that may be a secret."""
