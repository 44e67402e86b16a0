"""The controllers that an OpenShift cluster with GPUs would run. Each has a `reconcile(world)`."""
