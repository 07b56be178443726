"""What the engine's loops stand on: their runner, SQL for both databases, and instrumentation."""
