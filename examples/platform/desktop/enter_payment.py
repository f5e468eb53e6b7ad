"""Stands in for the program that plays the workflow on a desktop. Its ledger is a text file."""

import json
import sys

payment = json.load(sys.stdin)
print("progress 1/2 opening the ledger", file=sys.stderr)
with open("ledger.txt", "a+", encoding="utf-8") as ledger:
    print(json.dumps(payment), file=ledger)
    ledger.seek(0)
    print(json.dumps({"line": len(ledger.readlines())}))
