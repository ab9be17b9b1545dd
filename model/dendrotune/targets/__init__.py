"""What the user brings: tables, recordings and reconstructed cells."""
