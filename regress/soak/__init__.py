"""A long run of traffic, reloads and pods, after which no process may hold more than before."""
