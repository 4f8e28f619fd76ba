"""Replay history: the main job's steps, on a scratch ledger, an in-memory registry and a moving clock."""

from govern.backtest.replay import Backtest, backtest

__all__ = ["Backtest", "backtest"]
