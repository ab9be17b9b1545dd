"""The dialog that reduces a detailed cell."""
