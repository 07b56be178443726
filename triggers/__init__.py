"""What runs and when: jobs, triggers, calendars, semaphores, schedules, handlers and job files."""
