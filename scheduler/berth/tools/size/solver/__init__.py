"""Proposes fleets and bounds their price. It sees only numbers, and proves nothing."""
