"""What a world holds: claims, edges, violations, branches, leases and sessions."""
