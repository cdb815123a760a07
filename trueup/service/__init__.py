"""What makes a worker a service: its log, its health and metrics endpoint, and how it stops."""
