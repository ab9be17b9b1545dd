"""How every job measures: in batches, journalled, checked and tried again."""
