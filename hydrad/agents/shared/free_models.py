"""Decides whether a response that its client priced at 0 was really free.

Clients that work with many providers write 0 both for a free model and for a price that they do
not know. Their catalogue and the user's settings tell the two apart.
"""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from hydrad.agents.interface.sizing import table_at

# A router is listed at 0 because it costs whatever the model that it picks costs.
_ROUTER = re.compile(
    r"(?:^|/)(?:auto(?:-[\w-]+)?|custom|[\w-]*router)$|^openrouter/(?:fusion|pareto|bodybuilder)"
)

# The default ports of Ollama, LM Studio, llama.cpp, vLLM, SGLang, Jan and KoboldCpp.
_MODEL_SERVER_PORTS = 11434, 1234, 8080, 8000, 30000, 1337, 5001
# Nobody runs these at home, so a local server that offers one is a proxy to a paid API.
_HOSTED_MODEL = re.compile(r"(?:^|/)(?:claude|gemini|grok|gpt-\d|o\d)|[:-]cloud$")

# The rest is what pi and OpenCode list at 0, for when their catalogue is in no file that hydrad can
# find. tests/real/test_catalogues.py checks it against the installed clients.
_FLAT_RATE_PROVIDER = re.compile(r"-(?:coding|code|token)-plan\b")
_FREE_PROVIDERS = frozenset(
    "amd atomic-chat gitlab google-ai-ultra hetzner inferx lynkr modelscope nan nova nvidia pendra "
    "poolside qvac reflection sensenova zeldoc".split()
)
_GLM_FLASH = r"(?:zai/)?glm-4[.-](?:5|6v|7)-flash"
_FREE_MODELS = {  # patterns for the lower-case id, by provider
    "agnes": r"agnes-(?:2\.[05]|3\.0)-flash",
    "alibaba-cn": r"deepseek-r1-distill-(?:llama-8b|qwen-1-5b)",
    "ant-ling": r"ling-3\.0-tiny|ling-3\.2-flash",
    "cloudflare-ai-gateway": r"reflection-ai/beam-1\.0-.*",
    "cohere": r"north-(?:mini-code-1-0|small-translate-.*)",
    "cortecs": r"qwen3guard-.*",
    "empiriolabs": rf"gemma-3-27b|{_GLM_FLASH}",
    "google": r"gemma-.*|lyria-3-.*-preview",
    "groq": r"allam-2-7b",
    "huggingface": r"zai-org/glm-4\.7-flash",
    "infomaniak": r"mini_lm_.*",
    "iteracompute": r"qwen/qwen3\.8-27b",
    "kilo": r".*/free|stealth/glyph-cluster|google/lyria-3-.*-preview",
    "kimi-coding": r"k3\.2-flash",
    "llmgateway": r"gpt-(?:live-)?transcribe",
    "llmgateway-providers": r"openai/gpt-(?:live-)?transcribe",
    "llmtr": r"poolside/laguna-xs-2\.1",
    "meganova": r"mistralai/mistral-small-3\.2-.*",
    "merge-gateway": r"nvidia/nemotron-3\.5-lightning-.*",
    "mistral": r"labs-.*",
    "nano-gpt": r"nano-gpt-help",
    "novita-ai": r"apodex/apodex-1\.1-mini",
    "opencode": r"big-pickle|grok-code",
    "opencode-go": r"beam-contributor",
    "openrouter": r".*/free|google/lyria-3-.*-preview",
    "orcarouter": r".*/free",
    "ovhcloud": r"qwen3guard-.*",
    "poe": r"fireworks-ai/kimi-k2\.5-fw|google/gemma-4-31b|openai/gpt-5\.3-codex-spark",
    "qiniu-ai": r"meituan/longcat-flash-lite",
    "radius": r"recursive/flint",
    "regolo-ai": r"brick-v1-beta|deepseek-ocr-2|faster-whisper-.*",
    "requesty": r"gemma-4-31b-it|laguna-(?:m\.1|xs\.2)|leanstral-1-5.*|ling-3\.0-tiny"
    r"|muse-glimmer-30b|nemotron-3-(?:nano-omni-30b-a3b-reasoning|super-120b-a12b|ultra-550b-a55b)"
    r"|nemotron-3\.5-(?:content-safety|lightning-30b-a3b)",
    "siliconflow-cn": r".*ocr.*|qwen/qwen(?:2\.5-7b-instruct|3-8b|3\.5-4b)",
    "tempr": rf"groq/allam-2-7b|{_GLM_FLASH}",
    "tencent-tokenhub": r"hy3(?:-preview)?",
    "vercel": r"reflection/beam|stealth/glyph-cluster",
    "vercel-ai-gateway": r"recursive/flint-.*|reflection/beam-contributor|scaledown/toolcall"
    r"|spacexai/grok-voice-3\.0|stealth/glyph-cluster",
    "zai": _GLM_FLASH,
    "zhipuai": _GLM_FLASH,
}


def is_free(provider: str, model: str, listed_as_free: bool | None, base_url: str = "") -> bool:
    """Return whether this provider charges nothing for this model.

    `listed_as_free` is what the client's own files say, or None if they give no price.
    `base_url` is where the user's settings send the provider's requests.
    """
    name = model.lower()
    if _ROUTER.search(name):
        return False
    if listed_as_free is not None:
        return listed_as_free
    if provider in _FREE_PROVIDERS or _FLAT_RATE_PROVIDER.search(provider):
        return True
    if provider in _FREE_MODELS and re.fullmatch(_FREE_MODELS[provider], name):
        return True
    return _is_model_server(base_url) and not _HOSTED_MODEL.search(name)


def lists_as_free(entry: object) -> bool | None:
    """Return whether a model's entry in a catalogue has a price of 0; None if it has no price."""
    cost = table_at(entry, "cost")
    rates = [cost.get("input"), cost.get("output")]
    if not all(type(rate) in (int, float) for rate in rates):
        return None
    return not any(rates)


def _is_model_server(url: str) -> bool:
    """Return whether a URL is that of a model server on this machine or its network.

    The host alone does not show that: a proxy to a paid API often listens on localhost too, and
    calling its responses free would switch every budget off.
    """
    try:
        parts = urlsplit(url)
        if parts.port not in _MODEL_SERVER_PORTS or not (host := parts.hostname):
            return False
        if host == "localhost" or host.endswith((".local", ".docker.internal")):
            return True
        return not ip_address(host).is_global
    except ValueError:
        return False
