"""Files of any kind: what they are, and how they are read and written safely."""
