"""The certificate of Berth's own HTTPS server."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import structlog
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berth.errors import InputError

log = structlog.get_logger()


def server_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if certificate is None and key is None:
        # The ssl module reads keys from files only.
        with tempfile.NamedTemporaryFile(suffix=".pem") as file:
            file.write(self_signed())
            file.flush()
            context.load_cert_chain(file.name)
    elif certificate is None or key is None:
        raise InputError("--tls-cert-file and --tls-private-key-file go together. Pass both.")
    else:
        context.sni_callback = _Renewable(certificate, key).use_in
    return context


class _Renewable:
    """Looks at the files at each handshake, so that a renewed certificate needs no restart."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = certificate, key
        self._stamps = self._read_stamps()
        self._context = self._load()

    def use_in(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        if (stamps := self._read_stamps()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = self._load()
            except InputError as error:
                log.warning("certificate not renewed", error=str(error))
        connection.context = self._context

    def _read_stamps(self) -> list[int]:
        try:
            return [file.stat().st_ctime_ns for file in self._files]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        certificate, key = self._files
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise InputError(
                f"{certificate} and {key} cannot be used ({error.strerror}). "
                "Pass a PEM certificate and its unencrypted key."
            ) from error
        return context


def self_signed() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "berth")])
    now = datetime.now(UTC)
    hosts = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return certificate.public_bytes(pem) + private
