import psutil
import pytest

from .front import SCRIPTED, Hosted


@pytest.fixture
async def host():
    """Starts a `Hosted`. At the end, closing it must have left no process."""
    started = []

    async def start(command, **options):
        started.append(await Hosted(command, **options).start())
        return started[-1]

    yield start
    for server in started:
        await server.close()
        assert server.endpoint.empty
        assert len(server.endings) == len(server.children)
        assert not [child.pid for child in server.children if psutil.pid_exists(child.pid)]


@pytest.fixture
def scripted(host):
    return lambda *arguments, **options: host([*SCRIPTED, *arguments], **options)
