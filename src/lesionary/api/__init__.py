"""The verbs. `lesionary` exports them, and the command line calls them."""
