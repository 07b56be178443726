"""What happens: executions, firing, routing, gates, running, recovery, sync and alerts."""
