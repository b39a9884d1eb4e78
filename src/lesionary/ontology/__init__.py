"""The terms that can tag a lesion, and how they imply and exclude each other."""
