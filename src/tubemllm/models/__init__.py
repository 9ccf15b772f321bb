"""The model families. `families` is the only module that tells them apart."""
