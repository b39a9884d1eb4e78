"""Networks that put boxes round objects."""
