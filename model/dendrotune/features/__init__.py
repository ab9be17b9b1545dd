"""An EPSP's time course in a few bins, and the features that are read from them."""
