"""Tables once they are read: cohorts, schemas, splits, sequences and panels."""
