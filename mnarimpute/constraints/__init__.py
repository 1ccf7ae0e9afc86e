"""What every completed row must keep: bounds, edit rules, identities and skips."""
