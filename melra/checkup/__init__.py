"""`melra doctor` and `melra probe`: finding out, by trying, what holds on this machine."""
