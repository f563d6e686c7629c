"""Which files ship, and what each is."""
