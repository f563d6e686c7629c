"""What each request must get from a release."""
