"""The paper's comparison of plain training, PATE and DP-SGD, beside our defaults. Not private."""
