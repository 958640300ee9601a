"""The CP solver, its graphs, and the search for a rank and penalties, on arrays."""
