"""The previews of a cell, a recording and a table, and the back end's settings."""
