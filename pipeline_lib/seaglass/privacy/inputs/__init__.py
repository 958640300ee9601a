"""What a private run reads: its public sources, and then the private table by their rules."""
