"""What kappwrap keeps on the cluster for each app: its lock and its revisions."""
