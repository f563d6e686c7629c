"""The rules of the gates: the host's policy, tightened by release.toml."""

from runner.machine.gate import GateRules
from runner.release.settings import Config
from runner.release.settings.gates import HostPolicy
from runner.system.accounts import starting_accounts
from runner.system.errors import Refused


def rules_for(config: Config | None, policy: HostPolicy | None) -> GateRules:
    rules = _wishes(config) if config else GateRules()
    if policy:
        # Another Bot API server could invent button presses, so only the one that the policy names counts.
        is_trusted = config and config.telegram and config.telegram.api == policy.telegram.api
        tappers = {user: name for name, user in policy.telegram.users.items()} if is_trusted else {}
        host = GateRules(policy.signers or {}, tappers, dict(policy.quorum.items()), frozenset(policy.auto))
        rules = host.tightened_by(rules)
        if not policy.starter_may_approve:
            rules = rules.without([*policy.starters, *starting_accounts()])
    elif max(rules.quorums.values(), default=1) > 1:
        # Nothing ties a Telegram user to a key here, so one person could count twice.
        rules = GateRules(rules.signers, {}, rules.quorums, rules.auto)
    _require_reachable(rules)
    return rules


def _wishes(config: Config) -> GateRules:
    tappers = {user: f"telegram:{user}" for user in config.telegram.users} if config.telegram else {}
    gates = config.gates
    return GateRules(gates.signers, tappers, dict(gates.quorum.items()), frozenset(gates.auto))


def _require_reachable(rules: GateRules) -> None:
    needed = max(rules.quorums.values(), default=1)
    available = 1 if rules.signers is None else len(rules.people())
    if needed > available:
        raise Refused(
            f"a gate needs {needed} approvals, but only {available} different people may approve",
            "name more signers, or lower the quorum; whoever starts a release counts only if "
            "starter_may_approve is set",
        )
