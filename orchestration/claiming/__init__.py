"""Taking waiting executions through their gates, and making them RUNNING."""
