"""What the public HTTP port serves."""
