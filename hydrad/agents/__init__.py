"""One package an agent. To add one, give it an `Agent` (see `interface`), and list that here."""

from pathlib import Path

from hydrad.agents import claude_code, codex, copilot, gemini, hydra, opencode, pi, qwen
from hydrad.agents.interface.agent import Agent
from hydrad.agents.interface.reading import Database, Lines

AGENTS: dict[str, Agent] = {
    agent.name: agent
    for agent in (
        claude_code.AGENT,
        codex.AGENT,
        gemini.AGENT,
        opencode.AGENT,
        copilot.AGENT,
        pi.AGENT,
        qwen.AGENT,
        hydra.AGENT,
    )
}
# The sender of a hook that does not name its agent, and the writer of a file that no agent claims.
DEFAULT = claude_code.AGENT
EXTERNAL = "external"  # stands for the agent of a session that `record` requests tell of


def writer_of(head: list[bytes]) -> Agent:
    """Whose file starts with these lines."""
    for agent in AGENTS.values():
        if isinstance(agent.layout, Lines | Database) and agent.layout.wrote(head):
            return agent
    return DEFAULT


def user_registry() -> Path:
    """The file in which the user lists models of their own."""
    return hydra.AGENT.home / "registry/models.yaml"
