"""Whether objects are ready, and if not, why. The verdict is the same on every engine."""
