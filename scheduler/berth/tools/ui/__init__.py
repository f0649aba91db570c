"""`berth ui`: a page that shows the cluster, and the answers of the other commands."""
