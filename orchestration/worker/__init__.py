"""An executor: the threads of a Celery worker's main process, and the runners that it hands runs to."""
