"""Who runs: companies and their members, executors, tags, pings and the election of primaries."""
