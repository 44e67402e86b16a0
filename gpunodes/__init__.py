"""Add GPU nodes to OpenShift and OKD on Google Cloud."""

__version__ = "0.1.0"
