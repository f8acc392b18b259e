"""Rules across calls: what each rule remembers of earlier calls, and its test of the next one."""
