"""From pictures to region vectors, and from vectors to visual words."""
