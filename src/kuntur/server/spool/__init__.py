"""The files of spooled jobs: `uploads` takes them in, `keeper` keeps them for as long as
they are needed, and `routes` lets their owners fetch the outputs.
"""
