"""Exact decision trees and random forests on an NVIDIA GPU."""
