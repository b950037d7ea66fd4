"""Hash-chained events, and the rows that are projected from them."""
