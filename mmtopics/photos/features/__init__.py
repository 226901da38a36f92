"""From pictures to region vectors."""
