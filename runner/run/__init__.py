"""The loop, and what performs its actions. Start at executor.py."""
