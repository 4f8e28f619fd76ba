"""`govern demo`: a simulated bank, and the story that the whole loop tells about it."""
