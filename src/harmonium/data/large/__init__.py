"""Tables on disk, which are read a part at a time."""
