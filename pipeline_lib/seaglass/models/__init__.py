"""What a model is, and how one is trained, tuned, scored and saved."""
