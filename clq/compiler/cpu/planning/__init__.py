"""Cost models that choose a `Plan`. They affect speed only: every plan gives the same results."""
