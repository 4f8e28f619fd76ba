"""Open a champion, and save a challenger that callers can use in its place."""
