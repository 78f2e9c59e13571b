"""Throwaway TLS certificates, made with openssl."""

from dataclasses import dataclass
from pathlib import Path

from .process import LOOPBACK, capture, hand_over


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path
    ca: Path


class Certificates:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        authority = self._issue("ca")
        self.ca = authority.cert
        self.stranger = self._issue("other-ca")  # has signed only itself
        self.other_ca = self.stranger.cert
        self.server = self._issue("server", authority, f"DNS:localhost,IP:{LOOPBACK}")
        self.misnamed = self._issue("misnamed", authority, "DNS:elsewhere.invalid")
        self.client = self._issue("client", authority, "DNS:client.invalid")

    def _issue(self, name: str, issuer: Identity | None = None, hosts: str = "") -> Identity:
        cert, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        command: list[str | Path] = [
            "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-days", "2", "-subj", f"/CN={name}", "-out", cert, "-keyout", key]
        if issuer:
            command += ["-CA", issuer.cert, "-CAkey", issuer.key,
                        "-addext", "basicConstraints=CA:FALSE",
                        "-addext", f"subjectAltName={hosts}"]
        capture(command)
        hand_over(key)
        return Identity(cert, key, issuer.cert if issuer else cert)
