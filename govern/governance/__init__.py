"""What the ledger says of a model, and what people decide about it."""
