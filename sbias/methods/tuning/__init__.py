"""What a method is given for one trial, and how its trials are chosen among."""
