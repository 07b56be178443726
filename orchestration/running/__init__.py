"""Running one execution: its context, its output, the four kinds of job, and the processes that it starts."""
