"""How a session's model calls are paid for, which decides whether a quota limits them."""

from msgspec import Struct


class Login(Struct, frozen=True, gc=False):
    """What a client's settings say. A session that shows a quota has one, whatever they say."""

    is_subscription: bool
    gateway: str = ""  # a provider of the user's own, which may have a subscription behind it


API_KEY, SUBSCRIPTION = Login(False), Login(True)
