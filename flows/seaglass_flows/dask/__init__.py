"""Starting or reaching a Dask cluster, and fanning work out over it."""
