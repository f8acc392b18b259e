"""The messages, the policy and the reports. Imports nothing else of phigate."""
