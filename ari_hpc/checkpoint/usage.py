"""The token ledger."""

from pydantic import BaseModel, RootModel


class Tokens(BaseModel, frozen=True):
    calls: int = 0
    prompt: int = 0
    cached: int = 0  # the part of `prompt` that the server had cached
    completion: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            calls=self.calls + other.calls,
            prompt=self.prompt + other.prompt,
            cached=self.cached + other.cached,
            completion=self.completion + other.completion,
        )


class Ledger(RootModel[dict[str, Tokens]]):
    """Tokens by role."""

    root: dict[str, Tokens] = {}

    def spend(self, role: str, tokens: Tokens) -> None:
        self.root[role] = self.root[role] + tokens if role in self.root else tokens

    def include(self, other: "Ledger") -> None:
        for role, tokens in other.root.items():
            self.spend(role, tokens)

    def of(self, role: str) -> int:
        tokens = self.root.get(role)
        return tokens.prompt + tokens.completion if tokens else 0

    @property
    def total(self) -> int:
        return sum(map(self.of, self.root))
