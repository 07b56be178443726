"""Agenda's processes: how they start, the web server, migration, and the supervisor of `agenda up`."""
