"""What a check found, sorted by what it means for the release."""

from dataclasses import dataclass

from runner.system.errors import RunnerError


@dataclass(frozen=True)
class Concerns:
    """Each line goes into hashed evidence, so the same facts must always give the same lines."""

    blocks: tuple[RunnerError, ...] = ()  # these stop the release
    needs_person: tuple[str, ...] = ()  # warnings that keep the release from going live unattended
    warnings: tuple[str, ...] = ()  # shown at the top of every HOLD; they stop nothing
    evidence: tuple[str, ...] = ()  # what was checked and counted
    taken_back: tuple[str, ...] = ()  # warnings of an earlier check that this one has settled
    # Warnings of a startup check that a person must see at HOLD-1, before any write, even if it is automatic.
    needs_person_first: tuple[str, ...] = ()

    @property
    def shown(self) -> tuple[str, ...]:
        """Every warning, the gravest first."""
        return (*self.needs_person_first, *self.needs_person, *self.warnings)

    def __add__(self, other: "Concerns") -> "Concerns":
        return Concerns(
            self.blocks + other.blocks,
            self.needs_person + other.needs_person,
            tuple(line for line in self.warnings if line not in other.taken_back) + other.warnings,
            self.evidence + other.evidence,
            self.taken_back + other.taken_back,
            self.needs_person_first + other.needs_person_first,
        )
