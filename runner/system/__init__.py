"""Processes, locks, files, secrets and errors."""
