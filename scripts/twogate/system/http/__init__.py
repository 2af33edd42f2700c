"""The one HTTP client: time-outs, bounded retries, a limit on replies, and errors for people.

An error names the service and its host, never a URL's path, query or password, because in a
webhook those are the secret.
"""

from twogate.system.http.addresses import is_http_url, origin
from twogate.system.http.client import Client
from twogate.system.http.replies import HttpError, NotSentError, Reply

__all__ = ["Client", "HttpError", "NotSentError", "Reply", "is_http_url", "origin"]
