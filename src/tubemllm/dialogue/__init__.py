"""Prompts, replies, and the text loop."""
