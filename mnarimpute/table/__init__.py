"""The user's table: its files, its codebook, and its gaps."""
