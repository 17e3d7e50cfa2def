"""Chooses the proxy for an API server, as kubectl does."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from ._errors import ConfigError


def choose(server: str, configured: str | None) -> str | None:
    proxy = configured or _from_environment(server)
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    if proxy and (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise ConfigError(f"the proxy for {server} speaks {scheme}, and only http and https are supported")
    return proxy


def _from_environment(server: str) -> str | None:
    url, proxies = urlsplit(server), getproxies_environment()
    if url.hostname == "localhost" or proxy_bypass_environment(url.netloc, proxies):
        return None
    # Clusters list their networks in NO_PROXY, which urllib does not understand.
    for network in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ip_address(url.hostname or "") in ip_network(network.strip(), strict=False):
                return None
    return proxies.get(url.scheme)
