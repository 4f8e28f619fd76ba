"""Compose alerts, and send them."""
