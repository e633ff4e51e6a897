"""Who sold a response: a client's name for its provider, as the price list spells it."""

import re

from hydrad.prices.names import bedrock_region, family_of, plain_name

LOCAL = "local"  # a server of the user's own
BEDROCK = "aws"
RESELLER = "openrouter"  # lists most open models, also those whose makers the list lacks
ALIBABA = "alibaba"  # makes Qwen; the list has those models only as the reseller's

# Clients also use these names for any server that speaks the same protocol.
PROTOCOLS = "openai", "anthropic", "google"
# These makers keep their weights, and every reseller passes on their prices.
CLOSED_MAKERS = "anthropic", "openai", "google", "x-ai"

_MAKERS = {  # by the first word of a model's name
    brand: maker
    for maker, brands in {
        "anthropic": "claude",
        "openai": "gpt o chatgpt codex",
        "google": "gemini",
        "x-ai": "grok",
        "deepseek": "deepseek",
        "moonshotai": "kimi moonshot",
        "zai": "glm",
        "minimax": "minimax",
        "mistral": "mistral codestral devstral magistral ministral mixtral pixtral",
        "meta": "muse",
        "cohere": "command",
        "cursor": "composer",
        "perplexity": "sonar",
    }.items()
    for brand in brands.split()
}
# Their makers give the weights away and sell no access, so each host has a price of its own.
_HOSTED_ONLY = re.compile(r"gpt-oss|gemma|(?:meta-)?llama")

# The first row whose pattern is a whole word, or several, of the provider's name holds.
_SPELLINGS = [
    (re.compile(rf"(?:^|-)(?:{pattern})(?:-|$)"), seller)
    for pattern, seller in (
        ("^custom(?:-?endpoint)?$|^default$|^unknown$", ""),
        ("^qwen(?:-oauth|-subscription)?$|^dashscope$|^alibaba$", ALIBABA),
        ("ollama-cloud", "ollama-cloud"),
        ("ollama|lm-?studio|llama-?(?:cpp|server|swap|file)|vllm|sglang|localai|mlx|^oss$", LOCAL),
        ("^local(?:host)?$|atomic-chat|koboldcpp|^jan$", LOCAL),
        ("bedrock|^aws$", BEDROCK),
        ("azure|foundry", "azure"),
        ("copilot|^github$", "github-copilot"),
        ("openrouter", RESELLER),
        ("openai-codex|chatgpt", "chatgpt-plan"),  # has OpenAI's prices, but not its windows
        ("cerebras", "cerebras"),
        ("groq", "groq"),
        ("together(?:ai)?", "together"),
        ("fireworks", "fireworks"),
        ("novita", "novita"),
        ("workers-ai", "cloudflare"),
        ("x-?ai", "x-ai"),
        ("deepseek", "deepseek"),
        ("moonshot(?:ai)?|kimi", "moonshotai"),
        ("z-?ai|glm", "zai"),
        ("zhipu(?:ai)?", "zhipuai"),
        ("minimax", "minimax"),
        ("mistral", "mistral"),
        ("vertex(?:ai)?|google|gemini", "google"),
        ("anthropic", "anthropic"),
        ("openai", "openai"),
    )
]
_THIS_MACHINE = "local", "localhost"  # these say where a server is, but not what it does
_IDS_OF_ONE_HOST = {
    "accounts/fireworks/": "fireworks",
    "@cf/": "cloudflare",
    "databricks-": "databricks",
}
_HOSTS = {seller for _, seller in _SPELLINGS} - {*_MAKERS.values(), ALIBABA, "zhipuai", ""}


def seller_named(provider: str) -> str:
    """Return the list's id for a provider, or the provider's own name if we know no other."""
    name = re.sub(r"[^a-z0-9]+", "-", provider.lower()).strip("-")
    return next((seller for pattern, seller in _SPELLINGS if pattern.search(name)), name)


def seller_of(provider: str, model: str) -> str:
    """Return who sold this model. Its id may say so where the client names only a protocol."""
    seller, model = seller_named(provider), model.strip().lower()
    if seller == LOCAL and model.endswith((":cloud", "-cloud")):
        return "ollama-cloud"  # the local server only passes these on
    if provider.lower() in _THIS_MACHINE and maker_of(plain_name(model)) in CLOSED_MAKERS:
        seller = ""  # nobody can run such a model at home, so the server is a proxy to a paid API
    if seller in _HOSTS:
        return seller
    if bedrock_region(model) is not None:
        return BEDROCK
    for prefix, host in _IDS_OF_ONE_HOST.items():
        if model.startswith(prefix):
            return host
    route, slash, _ = model.partition("/")  # a gateway's `groq/llama-3.3-70b`
    if slash and seller_named(route) in _HOSTS:
        return seller_of(route, model)
    return seller


def maker_of(name: str) -> str | None:
    """Return the provider that makes and sells the model with this plain name."""
    return None if is_hosted_only(name) else _MAKERS.get(family_of(name).brand)


def is_hosted_only(name: str) -> bool:
    return bool(_HOSTED_ONLY.match(name))


def names_only_a_protocol(seller: str, model: str) -> bool:
    """Return whether a name such as `openai` stands for some other server, as for `glm-5`."""
    return seller in PROTOCOLS and maker_of(plain_name(model)) != seller


def is_known(seller: str) -> bool:
    """Return False for a name that the user may have made up, such as a gateway's."""
    return any(seller == known for _, known in _SPELLINGS)
