"""From a lesion to the slices, patches and crops that a method looks at."""
