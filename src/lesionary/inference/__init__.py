"""Running networks without torch."""
