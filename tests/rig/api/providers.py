"""How each provider refuses a request: a throttle, a plan's limit, an outage, a key, or credit.

Each function returns the Step that carries the provider's own status, headers and wording.
A `resets_at` is in epoch seconds, and None stands for a refusal that states no reset.
"""

import math
import time

from tests.rig.api.exchange import Step

_UNIFIED = "anthropic-ratelimit-unified"
_CLAUDE_WINDOWS = {"five_hour": "5h", "seven_day": "7d"}
_CHATGPT_WINDOWS = {"five_hour": ("primary", 300), "seven_day": ("secondary", 10_080)}
_GOOGLE_RPC = "type.googleapis.com/google.rpc"


def claude_quota(window, used_pct, resets_at):
    """Return the headers with which a Claude subscription reports one window."""
    status = "rejected" if used_pct >= 100 else "allowed"
    prefix = f"{_UNIFIED}-{_CLAUDE_WINDOWS[window]}"
    headers = {
        f"{_UNIFIED}-status": status,
        f"{_UNIFIED}-representative-claim": window,
        f"{prefix}-status": status,
        f"{prefix}-utilization": used_pct / 100,
    }
    if resets_at:
        headers |= {f"{_UNIFIED}-reset": resets_at, f"{prefix}-reset": resets_at}
    return headers


def claude_limit(resets_at):
    text = "This request would exceed your account's rate limit. Please try again later."
    headers = claude_quota("five_hour", 100, resets_at)
    return Step(status=429, text=text, error={"type": "rate_limit_error"}, headers=headers)


def anthropic_throttle():
    text = "Server is temporarily limiting requests (not your usage limit)"
    return _refusal(429, text, retry_after=1, type="rate_limit_error")


def anthropic_spend_limit(resets_at):
    """Refuse an API key whose organisation has spent the amount that it set."""
    when = time.strftime("%Y-%m-%d at %H:%M UTC", time.gmtime(resets_at + 59))  # never too early
    text = f"You have reached your specified API usage limits. You will regain access on {when}."
    return _refusal(400, text, type="invalid_request_error")


def anthropic_outage():
    return _refusal(529, "Overloaded", type="overloaded_error")


def anthropic_bad_key():
    return _refusal(401, "invalid x-api-key", type="authentication_error")


def anthropic_no_credit():
    text = (
        "Your credit balance is too low to access the Anthropic API. "
        "Please go to Plans & Billing to upgrade or purchase credits."
    )
    return _refusal(400, text, type="invalid_request_error")


def chatgpt_quota(window, used_pct, resets_at):
    """Return the headers with which a ChatGPT plan reports one window."""
    name, minutes = _CHATGPT_WINDOWS[window]
    return {
        f"x-codex-{name}-used-percent": used_pct,
        f"x-codex-{name}-window-minutes": minutes,
        f"x-codex-{name}-reset-at": resets_at,
    }


def chatgpt_limit(resets_at):
    text = "The usage limit has been reached"
    step = _refusal(429, text, type="usage_limit_reached", plan_type="plus")
    if resets_at:
        step.error |= {"resets_at": resets_at, "resets_in_seconds": _seconds_until(resets_at)}
        step.headers = chatgpt_quota("five_hour", 100, resets_at)
    return step


def openai_throttle():
    text = "Rate limit reached on tokens per min (TPM). Please try again in 1s."
    return _refusal(429, text, retry_after=1, type="tokens", code="rate_limit_exceeded")


def openai_outage():
    text = "The server had an error while processing your request. Sorry about that!"
    return _refusal(503, text, type="server_error")


def openai_bad_key():
    text = "Incorrect API key provided: dummy."
    return _refusal(401, text, type="invalid_request_error", code="invalid_api_key")


def openai_no_credit():
    text = (
        "You exceeded your current quota, please check your plan and billing details. "
        "For more information on this error, read the docs: "
        "https://platform.openai.com/docs/guides/error-codes/api-errors."
    )
    return _refusal(429, text, type="insufficient_quota", code="insufficient_quota")


def google_outage():
    text = "The model is overloaded. Please try again later."
    return _refusal(503, text, code=503, status="UNAVAILABLE")


def google_bad_key():
    text = "API key not valid. Please pass a valid API key."
    cause = {"@type": f"{_GOOGLE_RPC}.ErrorInfo", "reason": "API_KEY_INVALID"}
    return _refusal(400, text, code=400, status="INVALID_ARGUMENT", details=[cause])


def google_no_credit():
    text = "This API method requires billing to be enabled. Please enable billing, then retry."
    cause = {"@type": f"{_GOOGLE_RPC}.ErrorInfo", "reason": "BILLING_DISABLED"}
    return _refusal(403, text, code=403, status="PERMISSION_DENIED", details=[cause])


def google_throttle():
    retry = {"@type": f"{_GOOGLE_RPC}.RetryInfo", "retryDelay": "1s"}
    return _google_quota_failure("GenerateRequestsPerMinutePerProjectPerModel", retry)


def google_limit(resets_at):
    """Refuse as Code Assist does, with a reset, or as an API key's daily quota does, with none."""
    if not resets_at:
        return _google_quota_failure("GenerateRequestsPerDayPerProjectPerModel")
    seconds = _seconds_until(resets_at)
    delay = f"{seconds // 3600}h{seconds // 60 % 60}m{seconds % 60}s"
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(resets_at))
    cause = {
        "@type": f"{_GOOGLE_RPC}.ErrorInfo",
        "reason": "QUOTA_EXHAUSTED",
        "domain": "cloudcode-pa.googleapis.com",
        "metadata": {"quotaResetDelay": delay, "quotaResetTimeStamp": stamp},
    }
    retry = {"@type": f"{_GOOGLE_RPC}.RetryInfo", "retryDelay": f"{seconds}s"}
    # On Google's other wording, "You have exhausted your capacity", Gemini CLI retries without end.
    text = (
        "Individual quota reached. Please upgrade your subscription to increase your limits. "
        f"Resets in {delay}."
    )
    return _resource_exhausted(text, cause, retry)


def alibaba_throttle():
    text = "Requests rate limit exceeded, please try again later."
    return _refusal(429, text, retry_after=1, type="limit_requests", code="limit_requests")


def alibaba_limit(resets_at):
    """Refuse as a token plan does, with a reset, or as the free tier does, with none."""
    if not resets_at:
        code = "AllocationQuota.FreeTierOnly"
        return _refusal(403, "The free tier of the model has been exhausted.", type=code, code=code)
    when = time.strftime("%m-%d %H:%M:%S UTC", time.gmtime(resets_at))
    text = f"Your token-plan 1-week quota has been exhausted. The quota will reset at {when}."
    return _refusal(429, text, type="insufficient_quota", code="insufficient_quota")


def github_throttle():
    return _refusal(429, "rate limit exceeded", retry_after=1, code="rate_limited")


def github_limit(resets_at):
    """Refuse as the weekly limit does, with a reset, or as spent premium requests do, with none.

    With a login, Copilot CLI puts `retry-after` into words. With a key it records only the
    provider's text, so the text here has those words.
    """
    if not resets_at:
        return _refusal(402, "You have no quota", code="quota_exceeded")
    wait = _seconds_until(resets_at)
    text = f"Sorry, you've exceeded your weekly rate limit. Please try again in {_in_words(wait)}."
    return _refusal(429, text, retry_after=wait, code="user_weekly_rate_limited")


def opencode_go_limit(resets_at):
    wait = _seconds_until(resets_at)
    text = f"5 hour usage limit reached. It will reset in {_in_words(wait)}."
    return _refusal(429, text, retry_after=wait, type="GoUsageLimitError")


def bad_request():
    return _refusal(400, "The parameter `top_k` is not supported.", type="invalid_request_error")


def kimi_limit():
    text = (
        "You've reached your usage limit for this billing cycle. "
        "Your quota will be refreshed in the next cycle."
    )
    return _refusal(403, text, type="permission_error")


def _refusal(http_status, text, retry_after=None, **error):
    headers = {"retry-after": retry_after} if retry_after else {}
    return Step(status=http_status, text=text, error=error, headers=headers)


def _google_quota_failure(quota_id, *details):
    failure = {"@type": f"{_GOOGLE_RPC}.QuotaFailure", "violations": [{"quotaId": quota_id}]}
    text = "You exceeded your current quota, please check your plan and billing details."
    return _resource_exhausted(text, failure, *details)


def _resource_exhausted(text, *details):
    return _refusal(429, text, code=429, status="RESOURCE_EXHAUSTED", details=details)


def _seconds_until(moment):
    return math.ceil(moment - time.time())


def _in_words(seconds):
    return f"{round(seconds / 3600)} hours" if seconds >= 3600 else f"{seconds} seconds"
