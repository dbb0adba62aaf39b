"""One module for each section. All are thin fronts on the functions that the command calls."""
