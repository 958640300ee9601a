"""From the values of coalitions to Shapley values. Nothing here knows of models or of time."""
