"""The order in which each command reads, asks, writes and waits."""
