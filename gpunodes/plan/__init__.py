"""From a profile and a snapshot to the steps that would be taken. No I/O."""
