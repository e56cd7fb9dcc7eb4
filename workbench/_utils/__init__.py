"""Support code without statistics: validation, tasks, formatting and files."""
