"""DP-SGD, PATE, accounting and the audit."""
