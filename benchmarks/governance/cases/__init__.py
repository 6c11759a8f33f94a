"""Each module has a `cases`, which `catalogue.py` collects."""
