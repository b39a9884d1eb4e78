"""The tasks: each names its recipes, its metrics and its report sections."""
