"""Whether a site is sound, and whether it is served."""
