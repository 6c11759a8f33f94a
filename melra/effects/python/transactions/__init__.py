"""Steps that record themselves in the user's own database, in the same commit as their effect."""
