"""Small things that any package may use. None knows of graphs or kernels."""
