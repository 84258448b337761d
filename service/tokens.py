"""Access tokens. Only their hashes are stored, and every change is audited."""

import fcntl
import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from core.errors import UserError
from core.files import write_file_atomically
from service.store.journal import append_audit_entry

FILE_NAME = "tokens.json"
_DURATION_UNITS = {"s": "seconds", "h": "hours", "d": "days"}


class Role(StrEnum):
    """Every role may read."""

    VIEWER = "viewer"
    SIGNAL_WRITER = "signal-writer"
    OPERATOR = "operator"


class User(BaseModel, frozen=True):
    name: str
    roles: tuple[Role, ...]
    expires: AwareDatetime | None = None

    @property
    def is_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


class _TokenFile(BaseModel):
    # A reader of format 1 would ignore `expires`.
    format_version: Literal[1, 2] = 2
    users_by_sha256: dict[str, User] = {}


class Tokens:
    def __init__(self, data_directory: Path) -> None:
        self.path = data_directory / FILE_NAME
        self._version: tuple[int, int] | None = None
        self._users: dict[str, User] = {}

    def load_users(self) -> dict[str, User]:
        """Reloads the file whenever it changes, so that a revocation takes effect at once."""
        try:
            status = self.path.stat()
            if (version := (status.st_ino, status.st_mtime_ns)) != self._version:
                self._users = _TokenFile.model_validate_json(self.path.read_bytes()).users_by_sha256
                self._version = version
        except FileNotFoundError:
            return {}
        except (OSError, ValidationError) as error:
            raise UserError(
                f"{self.path} is corrupt or unreadable. Check its owner, or delete it and create "
                "new tokens."
            ) from error
        return self._users

    def find_user(self, token: str) -> User | None:
        """The token's user, who may be expired."""
        return self.load_users().get(_hash_token(token))

    def create(self, name: str, roles: Iterable[Role], expires: datetime | None = None) -> str:
        if not name.strip() or not name.isprintable():
            raise UserError("Give the token a printable name: the audit trail shows it.")
        user = User(name=name, roles=tuple(roles), expires=expires)
        # 256 random bits need no slow hash: they cannot be brute-forced.
        token = secrets.token_hex(32)
        with self._lock_directory():
            if any(other.name == name for other in self.load_users().values()):
                raise UserError(f"{name!r} already has a token. Revoke it, or choose another name.")
            # First, so that no token exists without its audit entry.
            detail = f"{name}: {', '.join(user.roles)}; {describe_expiry(user)}"
            append_audit_entry(self.path.parent, "token-create", detail=detail)
            self._save_users({**self.load_users(), _hash_token(token): user})
        return token

    def revoke(self, name: str) -> None:
        with self._lock_directory():
            users = self.load_users()
            remaining = {digest: user for digest, user in users.items() if user.name != name}
            if len(remaining) == len(users):
                raise UserError(f"There is no token named {name!r}. See `steelsight token list`.")
            self._save_users(remaining)
        # Last, so that a storage fault cannot prevent a revocation.
        try:
            append_audit_entry(self.path.parent, "token-revoke", detail=name)
        except UserError as error:
            raise UserError(f"The token is revoked, but that was not audited. {error}") from error

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Without it, a concurrent `create` could write back a token that was just revoked."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _save_users(self, users: dict[str, User]) -> None:
        content = _TokenFile(users_by_sha256=users).model_dump_json(indent=2)
        with write_file_atomically(self.path) as temporary_path:
            temporary_path.touch(mode=0o600)
            temporary_path.write_text(content, "utf-8")


def parse_expiry(text: str) -> datetime:
    """A duration such as `90d`, or an ISO 8601 time, which is UTC unless it names an offset."""
    now = datetime.now(UTC)
    try:
        if match := re.fullmatch(r"(\d+) ?([shd])", text.strip().lower()):
            expires = now + timedelta(**{_DURATION_UNITS[match[2]]: int(match[1])})
        else:
            expires = datetime.fromisoformat(text.strip())
            expires = expires.replace(tzinfo=expires.tzinfo or UTC).astimezone(UTC)
    except ValueError, OverflowError:
        raise UserError(
            f"--expires {text!r} is invalid. Give a duration such as 90d, 12h or 30s, "
            "or a date such as 2030-06-30."
        ) from None
    if expires <= now:
        raise UserError(f"--expires {text!r} is not in the future.")
    return expires


def describe_expiry(user: User) -> str:
    if user.expires is None:
        return "no expiry"
    return f"{'expired' if user.is_expired else 'expires'} {user.expires:%Y-%m-%dT%H:%M:%SZ}"


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
