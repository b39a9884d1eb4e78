"""The task `risk`: who will relapse."""
