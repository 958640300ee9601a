"""The games: who the players are, and what the model gives for a coalition."""
