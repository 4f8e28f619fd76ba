"""The ledger: the truth about windows, findings, decisions and unsent alerts. All its SQL is here."""
