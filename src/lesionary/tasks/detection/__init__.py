"""`detect`: find and count annotated objects, such as glomeruli."""
