"""The fast path for recurrent networks: a carried state, a compiled cell and its surrogate."""
