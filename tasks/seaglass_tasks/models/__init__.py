"""Finding and opening the model that a flow is given."""
