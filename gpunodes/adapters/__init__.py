"""The outside world: the cluster, Google, oc and files."""
