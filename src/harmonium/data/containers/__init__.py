"""The containers that tables come in: reading their cells, and making copies with other cells."""
