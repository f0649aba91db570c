"""`berth size`: the cheapest nodes on which the engine places every pod."""
