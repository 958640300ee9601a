"""The reader: from files to cells of text, and from cells to numbers, times and names."""
