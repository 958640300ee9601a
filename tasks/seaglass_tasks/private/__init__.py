"""What a private run adds: a charge before each draw, and no data on the servers."""
