"""An executor: the threads of a Celery worker's main process, and the shifts of its pool processes."""
