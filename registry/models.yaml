# The context windows that hydrad knows. The user's `models` in config.yaml outrank these.
#
#   id                   without provider prefix, date or [1m]
#   context_window       the model window
#   long_window          the size with [1m], for a model where a bare id in an old transcript may
#                        mean either
#
# The smaller window that Claude Code works against is in hydrad/agents/claude_code/rules.py.

long_window: 1000000  # Claude Code gives this to any id that ends in [1m]

.native-1m: &native-1m
  provider: anthropic
  context_window: 1000000

.optional-1m: &optional-1m
  provider: anthropic
  context_window: 200000
  long_window: 1000000

.200k: &200k
  provider: anthropic
  context_window: 200000

.gemini: &gemini
  provider: google
  context_window: 1048576

models:
  - {id: claude-opus-5-6, <<: *native-1m}
  - {id: claude-opus-5-5, <<: *native-1m}
  - {id: claude-opus-5, <<: *native-1m}
  - {id: claude-opus-4-8, <<: *native-1m}
  - {id: claude-opus-4-7, <<: *native-1m}
  - {id: claude-sonnet-5-6, <<: *native-1m}
  - {id: claude-sonnet-5-5, <<: *native-1m}
  - {id: claude-sonnet-5, <<: *native-1m}
  - {id: claude-haiku-5-5, <<: *native-1m}
  - {id: claude-fable-5-2, <<: *native-1m}
  - {id: claude-fable-5-1, <<: *native-1m}
  - {id: claude-fable-5, <<: *native-1m}
  - {id: claude-mythos-5-2, <<: *native-1m}
  - {id: claude-mythos-5-1, <<: *native-1m}
  - {id: claude-mythos-5, <<: *native-1m}

  - {id: claude-opus-4-6, <<: *optional-1m}
  - {id: claude-sonnet-4-6, <<: *optional-1m}

  - {id: claude-opus-4-5, <<: *200k}
  - {id: claude-opus-4-1, <<: *200k}
  - {id: claude-opus-4, <<: *200k}
  - {id: claude-sonnet-4-5, <<: *200k}
  - {id: claude-sonnet-4, <<: *200k}
  - {id: claude-haiku-4-5, <<: *200k}
  - {id: claude-3-7-sonnet, <<: *200k}
  - {id: claude-3-5-sonnet, <<: *200k}
  - {id: claude-3-5-haiku, <<: *200k}

  - {id: gemini-2.5-pro, <<: *gemini}
  - {id: gemini-2.5-flash, <<: *gemini}
  - {id: gemini-2.5-flash-lite, <<: *gemini}
  - {id: gemini-3-pro, <<: *gemini}
  - {id: gemini-3-flash, <<: *gemini}
  - {id: gemini-3.1-pro, <<: *gemini}
  - {id: gemini-3.5-flash, <<: *gemini}
  - {id: gemini-4-pro, <<: *gemini}
  - {id: "gemini-*", <<: *gemini}  # assumed for any other
