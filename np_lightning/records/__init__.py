"""Result records: reading and writing them, their identity, paired comparison and migrations."""
