import aiokafka.client
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.metadata import MetadataRequest

from trunkline_common.bus import metadata


async def test_aiokafka_asks_about_topics_only_with_our_request_which_creates_none(kafka, monkeypatch):
    ours, sent = [], []
    assert aiokafka.client.MetadataRequest is metadata._request
    assert metadata._request.keywords == {"allow_auto_topic_creation": False}

    def build(topics):
        ours.append(metadata._request(topics))
        return ours[-1]

    def send(connection, request, *args, send=AIOKafkaConnection.send, **kwargs):
        if isinstance(request, MetadataRequest):
            sent.append(request)
        return send(connection, request, *args, **kwargs)

    monkeypatch.setattr(aiokafka.client, "MetadataRequest", build)
    monkeypatch.setattr(AIOKafkaConnection, "send", send)
    async with aiokafka.AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        await producer.client.add_topic("missing")
    assert len(sent) >= 2  # one to bootstrap, and one for the topic
    assert all(any(request is built for built in ours) for request in sent)
