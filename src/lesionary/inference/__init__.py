"""Running networks on a CPU without torch."""
