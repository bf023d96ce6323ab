"""What all searches share: the prefixes, their rows, and their key/value slots."""
