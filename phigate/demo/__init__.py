"""`phigate demo`: a real broker, a real worker and a sample fleet. Every decision that it shows is the gate's."""
