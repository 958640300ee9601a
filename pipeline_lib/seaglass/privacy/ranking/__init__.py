"""A cohort's ranking of features, released privately: `effects` for each subject, then `sums`."""
