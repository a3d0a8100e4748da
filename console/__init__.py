"""The operator's view of a running server, through its control socket."""
