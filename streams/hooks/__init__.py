"""Import paths from the first release. The code is in `phigate.integrations`."""
