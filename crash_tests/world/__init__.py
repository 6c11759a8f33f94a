"""What kills and races share: the workflows under test, their ledger, an operator and the judge."""
