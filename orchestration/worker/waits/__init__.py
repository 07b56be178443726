"""Looks for what executions wait for: files, and checks that pass. Begin at `watcher.py`."""
