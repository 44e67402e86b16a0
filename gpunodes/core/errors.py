"""Failures that end a command, each with its exit code."""


class Failure(Exception):
    """Not ready, refused or timed out. The message is for the user."""

    exit_code = 1


class BadInput(Failure):
    exit_code = 2


class CannotTell(Failure):
    """The cluster could not be reached, or would not answer this user."""

    exit_code = 3
