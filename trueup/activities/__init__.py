"""All I/O of the workflows. Nothing here knows which cloud it talks to."""
