"""What the report and the viewer draw: photos, and what became of each box on them."""
