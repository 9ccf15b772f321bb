"""Prompts, replies, the tokenizer and the layout of a token sequence."""
