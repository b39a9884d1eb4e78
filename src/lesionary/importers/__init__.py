"""From an export or a public data set to a cohort table."""
