"""The actors that stand for publishers and viewers."""
