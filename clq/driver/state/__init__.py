"""The objects behind the C API's handles. They take only what api/ has checked."""
