"""Gates, the review that a person reads, and messages."""
