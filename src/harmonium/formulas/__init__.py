"""Element-wise mathematics, written once against the array API and compiled by the back ends."""
