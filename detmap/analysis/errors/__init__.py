"""Which kinds of error cost AP."""
