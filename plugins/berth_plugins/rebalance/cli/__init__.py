"""What `berth rebalance` does and prints."""
