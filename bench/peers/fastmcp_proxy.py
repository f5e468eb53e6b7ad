"""`fastmcp_proxy.py PORT KEY URL`: FastMCP's proxy at its fastest, run in an environment of its own.

It checks a JWT on each request and shares one upstream session. Its default, a session per call, is ten times slower.
"""

import sys

import uvloop
from fastmcp import Client  # type: ignore[import-not-found]
from fastmcp.server import create_proxy  # type: ignore[import-not-found]
from fastmcp.server.auth.providers.jwt import JWTVerifier  # type: ignore[import-not-found]


async def main(port: str, key: str, url: str) -> None:
    async with Client(url, mode="legacy") as upstream:
        proxy = create_proxy(upstream, auth=JWTVerifier(public_key=key, algorithm="HS256"))
        await proxy.run_http_async(
            host="127.0.0.1",
            port=int(port),
            json_response=True,
            show_banner=False,
            log_level="warning",
            uvicorn_config={"timeout_keep_alive": 300},  # a thousand sessions take a while to open
        )


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
