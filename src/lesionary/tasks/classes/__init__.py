"""The tasks whose answer is a class of a lesion: `classify` and `triage`."""
