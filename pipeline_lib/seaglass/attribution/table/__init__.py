"""Explaining a raw table: from a model and a request, through parts, to the result."""
