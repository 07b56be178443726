"""Forms turn typed text into the job file's form. The rules are the facade's."""
