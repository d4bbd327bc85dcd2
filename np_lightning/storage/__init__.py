"""Files on disk: atomic writes, the checkpoint format, run folders, and which files may be replaced."""
