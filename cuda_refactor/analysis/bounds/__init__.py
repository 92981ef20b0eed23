"""What values can be: bounds for all threads, and samples for some."""
