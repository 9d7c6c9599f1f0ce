"""The triples that clang compiles for."""

SPIR = "spir64-unknown-unknown"
AMDGCN = "amdgcn-amd-amdhsa"

# clang needs memory for each element of an array that it zeroes, so larger variables are left to the reader.
MAX_ZEROED_BYTES = 1 << 20
