"""The PROXY protocol, by which a balancer names the client that it relays."""
