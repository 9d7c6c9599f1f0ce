"""All that depends on the operating system. The rest of clq does not ask which one it is on.

The modules here are the interface. What differs at length is under posix/ and windows/, and C's part is c/.
"""
