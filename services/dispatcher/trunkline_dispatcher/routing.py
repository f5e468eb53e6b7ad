"""Chooses the executor instance for a call."""

import random
from collections.abc import Iterable
from hashlib import blake2b

from trunkline_common.base.errors import OVERLOADED, SESSION_NOT_FOUND, Reason, Refusal
from trunkline_common.model.kinds.servers import Server
from trunkline_common.protocol import tunnels
from trunkline_common.protocol.events import Address, Call, Heartbeat

NO_EXECUTOR = Reason("no_executor", 503, "No instance of the service that runs this type of server is up.")


def choose(call: Call, server: Server, instances: Iterable[Heartbeat]) -> Address:
    """The instance that has the call's state if there is one; otherwise the same one that any dispatcher would pick."""
    spec = server.spec
    peers = list(instances)
    if group := spec.requires(server, None):
        peers = tunnels.holders(peers, spec.requires(server, call.session), group)
        if not peers:
            text = f"No runtime or relay agent is connected for the server {server.ref.name}."
            raise Refusal(tunnels.NOT_CONNECTED, text)
    stays_while_draining = spec.sticky_sessions or call.follow_up
    if call.holder:  # the instance that opened the session
        holder = next((peer for peer in peers if peer.instance == call.holder), None)
        if holder and (stays_while_draining or holder.state == "ready"):
            return _mailbox(holder)
        if spec.sticky_sessions:
            raise Refusal(SESSION_NOT_FOUND, "The session ended with the instance that held it. Initialize a new one.")
    opens_session = call.method == "initialize"
    owner = call.owner
    if not opens_session:  # an instance may keep state for this caller, such as a job
        holders = [peer for peer in peers if owner in peer.holds]
        usable = [peer for peer in holders if call.follow_up or peer.state != "draining"]
        if usable or (group and holders):
            return _rendezvous(owner, usable or holders)
    ready = [peer for peer in peers if peer.state == "ready"]
    if group and not ready:  # a stopping relay is the only way to its tunnels until they have moved
        ready = [peer for peer in peers if peer.state == "draining"]
    if ready:
        if group and opens_session:  # each tunnel gets an equal share, however they are spread over instances
            return _mailbox(random.choices(ready, [len(tunnels.shares(peer, group)) for peer in ready])[0])
        warm = [peer for peer in ready if f"warm:{server.uid}" in peer.holds]
        return _rendezvous(call.id if opens_session else call.session or owner, warm or ready)
    if any(peer.state == "full" for peer in peers):
        raise Refusal(OVERLOADED, f"Every instance of the {spec.executor} service is full.")
    raise Refusal(NO_EXECUTOR, f"No instance of the {spec.executor} service is running.")


def _rendezvous(key: str, peers: list[Heartbeat]) -> Address:
    """Rendezvous hashing: adding or removing a peer moves only that peer's keys."""
    if len(peers) == 1:
        return _mailbox(peers[0])
    return _mailbox(max(peers, key=lambda peer: blake2b(f"{peer.instance} {key}".encode(), digest_size=8).digest()))


def _mailbox(peer: Heartbeat) -> Address:
    assert peer.mailbox, "an executor opens its mailbox before it is ready"
    return peer.mailbox
