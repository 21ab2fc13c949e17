"""From bytes to values: JSON, XML, lines of text and tables."""
