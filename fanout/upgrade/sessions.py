"""Encodes each client's session separately, so that one which fails affects no other."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from msgspec import Struct, field, msgpack

from actors import RawSocket, Ref, named
from fanout.errors import UserError
from fanout.text import without_queries
from fanout.upgrade.schema import describe_types, find_incompatible_fields
from fanout.upgrade.state import SESSION_TYPES, SavedSession

MIN_SYSTEMATIC_FAILURES = 3
"""If this many sessions of one type fail and none succeeds, the code is at fault."""
_TYPES_BY_NAME = {session_type.__name__: session_type for session_type in SESSION_TYPES}


class SessionFailure(Struct):
    type_name: str
    peer: str
    error: str


class SessionResults(Struct):
    """One new worker's outcome of restoring its sessions."""

    restored_types: set[str] = field(default_factory=set)
    failures: list[SessionFailure] = field(default_factory=list)


def export_session(session_type: type, peer: str, get_state: Callable[[], object]) -> SavedSession:
    """If `get_state` or the encoding raises, the result has only the `error`."""
    sockets: list[RawSocket] = []

    def encode_handle(handle: Any) -> int:
        if isinstance(handle, Ref):
            return 0
        if not isinstance(handle, RawSocket):
            raise TypeError(f"a {type(handle).__name__} cannot be encoded")
        if handle.fileno() < 0:
            raise ValueError("its socket is closed")
        sockets.append(handle)
        return len(sockets) - 1

    try:
        data = msgpack.encode(get_state(), enc_hook=encode_handle)
    except Exception as error:
        return SavedSession(session_type.__name__, peer, error=format_error(error))
    return SavedSession(session_type.__name__, peer, data, sockets)


def decode_session(saved: SavedSession) -> Any:
    """Raises ValueError or msgspec.MsgspecError."""
    if saved.error:
        raise ValueError(f"the old code could not export it: {saved.error}")

    def decode_handle(expected_type: type, index: int) -> Any:
        return named("nobody") if expected_type is Ref else saved.sockets[index]

    return msgpack.decode(saved.data, type=_TYPES_BY_NAME[saved.type_name], dec_hook=decode_handle)


def format_error(error: Exception) -> str:
    return without_queries(f"{type(error).__name__}: {error}").encode(errors="replace").decode()


def check_session_schema(old_schema: Collection[str]) -> None:
    """Raises UserError if this code's types cannot hold the old code's sessions."""
    if fields := find_incompatible_fields(old_schema, describe_types(SESSION_TYPES)):
        raise UserError(f"the types of the session state have changed: {'; '.join(fields)}")


def check_session_results(results: list[SessionResults]) -> None:
    """Raises UserError if a whole type of session cannot be restored."""
    restored_types = {name for result in results for name in result.restored_types}
    failures = [failure for result in results for failure in result.failures]
    counts = Counter(failure.type_name for failure in failures)
    for failure in failures:
        name = failure.type_name
        if name not in restored_types and counts[name] >= MIN_SYSTEMATIC_FAILURES:
            raise UserError(
                f"none of the {counts[name]} {name} sessions can be restored: {failure.error}"
            )
