"""Loads OPC UA certificates and private keys, in PEM or DER, whatever the files' names."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key

from core.errors import UserError

_PEM_MARKER = b"-----BEGIN "

log = logging.getLogger(__name__)


def load_certificate(path: Path) -> x509.Certificate:
    content = _read_file(path)
    try:
        if _PEM_MARKER in content:
            return x509.load_pem_x509_certificate(content)
        return x509.load_der_x509_certificate(content)
    except ValueError:
        raise UserError(f"{path} is not a certificate in PEM or DER.") from None


def load_application_certificate(path: Path) -> tuple[x509.Certificate, str]:
    """Our own certificate, and the application URI that it contains."""
    certificate = load_certificate(path)
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        uri = names.value.get_values_for_type(x509.UniformResourceIdentifier)[0]
    except x509.ExtensionNotFound, IndexError:
        raise UserError(
            f"{path} has no URI among its alternative names, which OPC UA requires. "
            "Create one as docs/plc.md shows."
        ) from None
    # Only a warning, since some peers accept an expired certificate.
    if certificate.not_valid_after_utc < datetime.now(UTC):
        log.warning("%s has expired, so OPC UA peers may refuse it", path)
    return certificate, uri


def load_private_key(path: Path, certificate: x509.Certificate) -> RSAPrivateKey:
    content = _read_file(path)
    load_key = load_pem_private_key if _PEM_MARKER in content else load_der_private_key
    try:
        key = load_key(content, password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise UserError(f"{path} is not a private key in PEM or DER with no passphrase.") from None
    if not isinstance(key, RSAPrivateKey) or not 2048 <= key.key_size <= 4096:
        raise UserError(f"{path} is not an RSA key of 2048 to 4096 bits, which OPC UA requires.")
    if key.public_key() != certificate.public_key():
        raise UserError(f"{path} is not the key of `certificate`. Give the matching pair.")
    return key


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the OPC UA key file {path}: {error.strerror}.") from None
