"""A stand-in for a payment provider: `bank.py CUSTOMER` charges a customer and files a slip.

It is slow to answer, as real ones are, which leaves time to kill whoever is waiting for it.
"""

import sys
import time
from pathlib import Path

customer = sys.argv[1]
with open("charges.txt", "a") as charges:
    charges.write(f"charged {customer}\n")
Path("slips").mkdir(exist_ok=True)
Path("slips", customer).touch()
time.sleep(0.7)
