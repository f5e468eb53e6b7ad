"""`trunkline relay`: the agent for a private network."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..credentials import Credentials, setting
from ..errors import CommandError
from ..output import printable

if TYPE_CHECKING:
    from trunkline_runtime.tunnel.frames import Welcome


async def _serve(credentials: Credentials, name: str, allow: list[str]) -> None:
    from trunkline_common.base.url_prefixes import lies_under
    from trunkline_runtime.process.launcher import Limits
    from trunkline_runtime.tunnel.agent import Agent

    from .. import tunnels

    agent = Agent(allow, Limits().message)

    def connected(welcome: "Welcome") -> None:
        agent.max_message = welcome.max_message
        for url in welcome.details["endpoints"]:
            if not lies_under(url, allow):
                print(printable(f"The relay lists {url}, which --allow does not cover."), file=sys.stderr)
        print(f"Serving the relay {name} for {', '.join(allow)}", flush=True)

    try:
        params = {"tenant": credentials.tenant, "relay": name}
        await tunnels.serve(credentials, "agent", params, agent, on_connect=connected, sticky=True)
    finally:
        await agent.close()


def relay(
    name: Annotated[str, typer.Argument(help="A relay of the tenant.")],
    allow: Annotated[
        list[str] | None,
        typer.Option(help="A URL that may be dialled, with those below it. Repeat it. Default: TRUNKLINE_RELAY_ALLOW."),
    ] = None,
) -> None:
    """Let the platform reach servers in this network, with no inbound port."""
    import uvloop

    from trunkline_common.model.kinds.relays import endpoint_url

    urls = allow or (setting("RELAY_ALLOW") or "").replace(",", " ").split()
    if not urls:
        raise CommandError("name what this agent may dial, with --allow URL or TRUNKLINE_RELAY_ALLOW")
    for number, url in enumerate(urls, 1):
        try:
            endpoint_url(url)
        except ValueError as error:
            raise CommandError(f"allowed URL {number} {error}") from None
    uvloop.run(_serve(Credentials.load(), name, urls))


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Servers behind a firewall")(relay)
