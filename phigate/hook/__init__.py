"""`phigate hook`: guards a coding agent through its host's hooks.

The host starts a new process before and after every tool call. So all modules here but `install` import only a few
small parts of the standard library, and speak to the HTTP gate without the client.
"""
