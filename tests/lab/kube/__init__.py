"""The real control plane, and how the lab talks to it."""
