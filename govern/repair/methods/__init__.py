"""Ways to make a challenger."""
