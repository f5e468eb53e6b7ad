"""`python3 ledger_stdio.py PORT`: the ledger as a stdio server, for a job. It needs only the standard library."""

import http.client
import json
import sys

ledger = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") in ("initialize", "tools/call"):
        ledger.request("POST", "/mcp", line.encode())
        print(ledger.getresponse().read().decode(), flush=True)
    elif "id" in message:
        refusal = {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps(refusal), flush=True)
