"""The two ways in which a person signs the command line in. Each returns the token response."""

import secrets
import sys
import threading
import time
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from trunkline_common.base.pkce import challenge_of
from trunkline_common.identity.discovery import CLI_CLIENT_ID, DEVICE_GRANT

from ..errors import CommandError
from ..output import printable
from . import oauth

_SIGN_IN_TIMEOUT_SECONDS = 600
_READ_TIMEOUT_SECONDS = 20


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _callback_server(state: str, answers: "SimpleQueue[dict[str, str]]") -> ThreadingHTTPServer:
    class CallbackHandler(BaseHTTPRequestHandler):
        timeout = _READ_TIMEOUT_SECONDS  # http.server itself limits the size of headers

        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            if query.get("state") != state:
                self.send_error(404)
                return
            outcome = "Signed in" if "code" in query else "Not signed in"
            body = f"{outcome}. Close this page and return to the terminal.".encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            answers.put(query)

        def log_message(self, format: str, *args: Any) -> None:
            """Log nothing: the request line holds the authorization code."""

    return ThreadingHTTPServer(("127.0.0.1", 0), CallbackHandler)


def by_browser(origin: str, org: str) -> dict[str, Any]:
    if (public := oauth.public_origin(origin)) != origin:  # its forms and redirects work only at its public URL
        raise CommandError(printable(f"this platform's address is {public}; use that in the URL, in place of {origin}"))
    state, verifier = secrets.token_urlsafe(16), secrets.token_urlsafe(32)
    answers: SimpleQueue[dict[str, str]] = SimpleQueue()
    with _callback_server(state, answers) as listener:
        client = {"client_id": CLI_CLIENT_ID, "redirect_uri": f"http://127.0.0.1:{listener.server_port}/callback"}
        proof = {"code_challenge": challenge_of(verifier), "code_challenge_method": "S256"}
        query = urlencode({"response_type": "code", **client, **proof, "state": state, "org": org})
        url = f"{origin}/identity_/connect/authorize?{query}"
        _say(f"Sign in with your browser. If it runs on another machine, use --device instead.\n{url}")
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # some browsers do not return
        try:
            answer = answers.get(timeout=_SIGN_IN_TIMEOUT_SECONDS)
        except Empty:
            raise CommandError(f"nobody signed in within {_SIGN_IN_TIMEOUT_SECONDS // 60} minutes") from None
        finally:
            listener.shutdown()
    if answer.get("iss") != f"{origin}/identity_":  # against mix-up attacks (RFC 9207)
        raise CommandError(printable(f"the sign-in was answered by {answer.get('iss', 'a stranger')}, not by {origin}"))
    if "code" not in answer:
        raise oauth.OAuthRefusal({"error": "access_denied"} | answer)
    return oauth.post(
        origin, "token", grant_type="authorization_code", code=answer["code"], code_verifier=verifier, **client
    )


def by_device_code(origin: str, org: str) -> dict[str, Any]:
    device = oauth.post(origin, "deviceauthorization", client_id=CLI_CLIENT_ID, org=org)
    _say(f"Open this in any browser, and check that it shows {device['user_code']}:")
    _say(device["verification_uri_complete"])
    form = {"grant_type": DEVICE_GRANT, "client_id": CLI_CLIENT_ID, "device_code": device["device_code"]}
    interval = device["interval"]
    while True:
        time.sleep(interval)
        try:
            return oauth.post(origin, "token", **form)
        except oauth.OAuthRefusal as error:
            if error.code in ("slow_down", "temporarily_unavailable"):
                interval += 5  # RFC 8628, 3.5
            elif error.code != "authorization_pending":
                raise
