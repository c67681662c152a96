"""Where a daemon is, and how to get in."""

import os
import re
import ssl
from dataclasses import dataclass, field
from typing import Literal, TypeAlias
from urllib.parse import urlsplit

from .errors import InvalidArgumentError

FilePath: TypeAlias = str | os.PathLike[str]
ProtocolName: TypeAlias = Literal["grpc", "http"]

_DEFAULT_PORTS = {"": 8001, "grpc": 8001, "grpcs": 8001, "http": 80, "https": 443}


@dataclass(frozen=True)
class Tls:
    """PEM files. The key may be in the certificate's."""

    ca: FilePath | None
    certificate: FilePath | None
    key: FilePath | None

    def context(self) -> ssl.SSLContext:
        if self.key and not self.certificate:
            raise InvalidArgumentError("a key needs its certificate")
        culprit = f"ca {self.ca}"
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.ca:
                # Only Python 3.13 refuses `openssl req -x509` certificates, which lack a key usage.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.certificate:
                culprit = f"certificate {self.certificate} with key {self.key or self.certificate}"
                # With no password at all, OpenSSL would ask for one at the terminal.
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise InvalidArgumentError(f"{culprit} cannot be used: {error}") from None
        return context


@dataclass(frozen=True)
class Endpoint:
    address: str
    prefix: str  # The path under which a proxy serves the HTTP routes.
    protocols: tuple[ProtocolName, ...]  # In the order in which they are tried.
    tls: Tls | None
    headers: dict[str, str] = field(repr=False)


def parse_endpoint(url: str, token: str | None, tls: Tls) -> Endpoint:
    wrong = InvalidArgumentError(
        f"{url!r} is not an address; write HOST:PORT, perhaps after grpc://, grpcs://, http:// "
        "or https://"
    )
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (KeyError, TypeError, ValueError):
        raise wrong from None
    host = parts.hostname or ""
    if not re.fullmatch(r"[\w.:%-]+", host) or parts.username or parts.query:
        raise wrong

    has_files = any((tls.ca, tls.certificate, tls.key))
    if has_files:
        if parts.scheme in ("grpc", "http"):
            raise InvalidArgumentError(
                f"{url} has no TLS, but files for it are given; use {parts.scheme}s://"
            )
        tls.context()  # gRPC would report a bad file only as a failed connection.
    if token is not None and not re.fullmatch(r"[!-~]+", token.strip()):
        raise InvalidArgumentError("a token is one word of printable ASCII")

    prefix = parts.path.rstrip("/")
    protocols: tuple[ProtocolName, ...] = ("grpc", "http")
    if prefix or parts.scheme.startswith("http"):
        protocols = ("http",) if prefix else ("http", "grpc")
    return Endpoint(
        address=f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        prefix=prefix,
        protocols=protocols,
        tls=tls if has_files or parts.scheme.endswith("s") else None,
        headers={} if token is None else {"authorization": f"Bearer {token.strip()}"},
    )
