"""Files by name: finding, pairing, hashing and writing them, and tables."""
