"""A release's inputs as one ZIP file, made in CI and released elsewhere."""
