"""One module for each verb, and the scheduler that runs a verb for many apps."""
