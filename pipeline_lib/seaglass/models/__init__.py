"""Networks, the training loop and the saved form."""
