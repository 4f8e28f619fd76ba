"""Carry what a ledger of format 0001 holds into the present format."""
