"""What ships: settings, files and routing."""
