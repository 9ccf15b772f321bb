"""The terms of the field, each declared once."""
