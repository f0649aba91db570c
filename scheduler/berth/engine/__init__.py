"""Decides where pods go. It does no I/O, and is handed its clock and its random seed."""
