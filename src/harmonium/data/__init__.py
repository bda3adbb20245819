"""Files and tables to unit states, and back."""
