"""How commands wait out an outage of Kafka or Redis, and refuse what waiting won't mend."""

import logging
import threading
import time
from collections.abc import Callable

from kafka.errors import KafkaError
from redis import AuthenticationError, RedisError

from streams.errors import Refusal

_REFUSED = ("Authentication", "Authorization", "SaslMechanism", "CERTIFICATE_VERIFY_FAILED")


class _LastConnectionError(logging.Handler):
    """kafka-python raises a bare timeout for a wrong password or certificate, and tells the cause only to its log."""

    text, time = "", 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if causes := [
            cause for cause in record.args or () if isinstance(cause, Exception) and "bootstrap" not in str(cause)
        ]:
            self.text, self.time = str(causes[0]), time.monotonic()


_last = _LastConnectionError()
logging.getLogger("kafka").addHandler(_last)
logging.getLogger("kafka").propagate = False  # it logs each retry; what comes of them is logged once, here


def explain(error: Exception) -> str:
    """Raises Refusal if the cause is a wrong setting."""
    what = f"{'Redis' if isinstance(error, RedisError) else 'Kafka'}: {error}"
    if isinstance(error, KafkaError) and time.monotonic() - _last.time < 3:
        what += f" ({_last.text})"
    if isinstance(error, AuthenticationError) or any(word in what for word in _REFUSED):
        raise Refusal(f"{what}; check the credentials and certificates") from None
    return what


def persist(action: Callable[[], object], stopping: threading.Event) -> bool:
    """Do it again until it succeeds. Returns False if told to stop first."""
    while not stopping.is_set():
        try:
            action()
            return True
        except (KafkaError, RedisError) as error:
            logging.getLogger("watchnext").warning("Waiting for %s", explain(error))
            stopping.wait(1)
    return False
