"""The shapes that every layer shares. No I/O."""
