"""The file of a saved fit: what it holds, how that is written, and how older ones open."""
