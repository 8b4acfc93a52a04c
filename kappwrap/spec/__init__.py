"""What the user asks for: an app, and the file that lists many."""
