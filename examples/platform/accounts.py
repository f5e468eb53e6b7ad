"""Stands in for a company's HTTP API: python accounts.py PORT"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

EMPLOYEES = {
    "/employees/e1": {"email": "clerk@example.com", "manager": "e2"},
    "/employees/e2": {"email": "controller@example.com", "manager": "e2"},
}


class Accounts(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path in EMPLOYEES else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(EMPLOYEES.get(self.path, {"error": "no such employee"})).encode())


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Accounts)
print("Listening", flush=True)
server.serve_forever()
