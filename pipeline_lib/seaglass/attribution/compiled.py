"""How inner loops are compiled."""

from numba import njit

# The cache watches only a function's own file: after editing cell.py, touch its importers too.
compiled = njit(
    cache=True,
    fastmath={"contract", "reassoc", "nsz", "nnan", "arcp"},
    error_model="numpy",
    nogil=True,
)
