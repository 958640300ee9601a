"""Explaining a raw table: from a model and a request to parts that workers can take."""
