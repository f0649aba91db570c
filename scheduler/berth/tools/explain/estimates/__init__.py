"""When will it start? The simulator is run forward over the ends that are known."""
