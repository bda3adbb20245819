"""The words that mark a gap, in files and in tables in memory alike."""

# Letter case counts: "Na" is sodium and "Nan" a name. "None" is a common answer, not a gap.
GAP_WORDS = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null")
