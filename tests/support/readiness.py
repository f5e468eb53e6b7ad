"""What a replica's /readyz says."""

import httpx

from testbed.wait import eventually


def readiness(replica):
    """`ready`, or the cause."""
    try:
        response = httpx.get(f"{replica.admin_url}/readyz", trust_env=False)
    except httpx.TransportError:
        return "no answer"
    assert (response.status_code == 200) == (response.text == "ready\n")
    return response.text.strip()


async def until_it_says(text, *replicas, timeout=60):
    for replica in replicas:
        what = f"{text!r} in the /readyz of {replica.log_path.stem}"
        await eventually(lambda replica=replica: text in readiness(replica), what, timeout)


async def until_ready(*replicas):
    await eventually(lambda: all(readiness(replica) == "ready" for replica in replicas), "all to be ready", 60)
