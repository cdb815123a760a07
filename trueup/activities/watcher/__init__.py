"""The watcher, which repeats the reads of every cluster and pool at rest, and wakes those whose answers change."""
