"""The descheduler's policy file: its strategies choose the pods, and Berth their nodes."""
