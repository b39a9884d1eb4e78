"""The most similar training lesions, for any task on lesions."""
