"""Figures and reports. Proudman computes the numbers; this package draws them."""
