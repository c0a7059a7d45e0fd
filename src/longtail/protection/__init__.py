"""Pre- and post-processing: whatever must survive translation is taken out of a line, and put back afterwards.

An export runs this package, so it imports no training dependency.
"""
