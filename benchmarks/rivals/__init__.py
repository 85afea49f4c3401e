"""What skgated is compared with, one rival a file."""
