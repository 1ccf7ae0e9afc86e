"""How each column is read: its role, kind, codes and skips, and what is in doubt."""
