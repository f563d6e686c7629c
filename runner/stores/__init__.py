"""What is kept, and its migrations."""
