"""Durable control flow. Nothing here knows which cloud it drives."""
