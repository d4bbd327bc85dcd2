"""Each kind of table file, opened as cells within the limits of size. ``tables/reading.py`` finds the table in them."""
