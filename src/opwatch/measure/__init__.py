"""Worker processes, and the schedules that they are timed on."""
