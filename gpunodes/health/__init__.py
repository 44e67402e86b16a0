"""From a snapshot of the cluster to a report with the root cause first. No I/O."""
