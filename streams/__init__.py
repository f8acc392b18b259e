"""Everything that does I/O: the worker, the clients, the HTTP gate and the command line."""
