"""What the actors of one worker share."""
