"""Running one execution: the four kinds of job, their output, and the processes that they start.

Nothing here uses the database, and the event loop imports its part without Django's settings.
"""
