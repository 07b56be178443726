"""Making executions: firing, misfires, routing, runs by hand, replays and backfills."""
