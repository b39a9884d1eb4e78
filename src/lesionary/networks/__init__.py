"""Everything that needs torch. Imported only inside the functions that train or export a network."""
