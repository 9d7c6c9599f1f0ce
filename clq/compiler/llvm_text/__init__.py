"""The text that clang writes, parsed once for both the front end and the reader."""
