"""The collections that memory search is measured on."""
