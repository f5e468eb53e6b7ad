import signal
import subprocess

from testbed.deployment import clean_environment
from testbed.wait import wait_until
from tests.support.folder import Folder
from tests.support.upstream import Upstream


def test_ctrl_c_cancels_the_call_at_the_server(up, tag):
    with Upstream() as upstream:
        folder = Folder(up, servers={"mock": upstream.spec})
        command = [*up.program, "call", folder.url("mock"), "hold", f"tag={tag}"]
        env = clean_environment() | up.cli_env(folder.app, folder.tenant)

        def heed_sigint():
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, preexec_fn=heed_sigint) as call:
            assert call.stderr.readline() == "[1]\n"
            call.send_signal(signal.SIGINT)
            assert (call.wait(30), call.stderr.read()) == (130, "")
        wait_until(lambda: upstream.runs(tag)[0].cancelled, "the server to see the cancel")
