"""From exports and public data sets to cohort tables."""
