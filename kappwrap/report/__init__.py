"""Events and results for people and for CI. Nothing here decides anything about a deploy."""
