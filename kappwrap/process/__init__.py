"""The only package that starts processes, and the deadlines and cancellation that they all obey."""
