"""A package for each subject, with its model and its stores."""
