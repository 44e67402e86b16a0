"""A real Kubernetes control plane on loopback, with OpenShift, the GPU stack and Google Cloud simulated around it.

It shares no rule or constant with gpunodes, or it would only agree with itself.
"""

from lab import fleet
from lab.harness import Lab

__all__ = ["Lab", "fleet"]
