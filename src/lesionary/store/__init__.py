"""Atomic files, checksummed records and the cache."""
