"""The public verbs: each reads its inputs, calls a verifier and returns a report."""
