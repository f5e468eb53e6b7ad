"""The mirror, proxy and CA settings of this process, which a server that it starts needs too."""

import os
import re
from collections.abc import Iterable

CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_NETWORK_VARIABLES = re.compile(
    r"(https?|all|no)_proxy|npm_config_registry|uv_(default_index|index|index_url|extra_index_url)"
    r"|uv_(native_tls|system_certs|http_timeout|python_install_mirror|python_downloads)",
    re.IGNORECASE,
)


def inherited_env(extra: Iterable[str]) -> dict[str, str]:
    """Those settings, and the variables that `extra` names."""
    names = {*CA_VARIABLES, *extra}
    return {name: value for name, value in os.environ.items() if name in names or _NETWORK_VARIABLES.fullmatch(name)}
