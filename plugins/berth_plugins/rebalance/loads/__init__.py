"""What nodes and pods really use, and what moves would make of that."""
