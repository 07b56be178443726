"""The `agenda_` metrics: `meter` counts what a worker does, and `gauges` reads the cluster at a scrape."""
