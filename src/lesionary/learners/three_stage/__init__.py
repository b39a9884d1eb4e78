"""Stages 2 and 3 of Klimov et al. 2021: from tiles to slide features, and from those to a patient's risk."""
