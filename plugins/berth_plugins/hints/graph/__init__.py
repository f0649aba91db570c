"""The graph of workloads and what they ask for: its conflicts, and its exports."""
