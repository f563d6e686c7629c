"""Every decision, with no I/O. Start at decide.py."""
