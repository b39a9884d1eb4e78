"""What the tasks on slides share."""
