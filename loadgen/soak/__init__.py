"""A long run of a real server, through churn, reconnects, reloads and killed workers."""
