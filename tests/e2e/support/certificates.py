"""Throwaway authorities and certificates."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Identity:
    """For 127.0.0.1, and able to sign others. It writes NAME.crt and NAME.key."""

    def __init__(self, folder, name, issuer=None):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        signer = issuer or self
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder(
                signer._name,
                self._name,
                self._key.public_key(),
                x509.random_serial_number(),
                now - timedelta(1),
                now + timedelta(1),
            )
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
            )
            .sign(signer._key, hashes.SHA256())
        )
        self.chain = certificate.public_bytes(PEM) + (issuer.chain if issuer else b"")
        self.certificate, self.key = folder / f"{name}.crt", folder / f"{name}.key"
        self.certificate.write_bytes(self.chain)
        form = serialization.PrivateFormat.PKCS8
        self.key.write_bytes(self._key.private_bytes(PEM, form, serialization.NoEncryption()))
