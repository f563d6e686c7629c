"""One package for each kind of host."""
