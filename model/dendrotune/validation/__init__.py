"""The verdict on fresh measurements. A match must be shown, and doubt is never a match."""
