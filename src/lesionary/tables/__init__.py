"""Tables as people save them, read as text and written so that text stays text."""
