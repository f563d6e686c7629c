"""What a release changes for visitors, as the seal holds it and as text."""
