"""A user's table, with pandas alone: reading it, typing its columns, encoding, stepping and writing."""
