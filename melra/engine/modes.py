"""What a process's mode means for the streams that it drives."""

from pathlib import Path

from msgspec.structs import replace

from melra.core.decide.approvals import in_band_refusal
from melra.core.values import Mode
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import ConfigurationError, Refused
from melra.log.stream import Stream
from melra.policy.model import Policy


def is_enforced_on_client(runtime: Runtime, stream: Stream) -> bool:
    """The server's mode is enough for that, and so is the stream's."""
    modes = (runtime.settings.mode, stream.state.the_origin().mode)
    return runtime.serves and Mode.ENFORCED in modes


def refuse_if_laxer(runtime: Runtime, stream: Stream) -> None:
    if not runtime.settings.mode.is_laxer_than(planned := stream.state.the_origin().mode):
        return
    remedy = "set MELRA_MODE=enforced" if planned is Mode.ENFORCED else "leave out --unsafe-local"
    raise Refused(
        "mode_too_lax",
        f"{stream.id} was planned in {planned} mode, and this process is in "
        f"{runtime.settings.mode} mode; {remedy} to drive it",
    )


def refuse_in_band_approval(settings: Settings) -> None:
    if settings.mode is Mode.ENFORCED:
        raise in_band_refusal()


def options_for(runtime: Runtime, stream: Stream, options: Options) -> Options:
    refuse_if_laxer(runtime, stream)
    if options.consent is not None:
        refuse_in_band_approval(runtime.settings)
    if runtime.settings.mode is Mode.UNSAFE_LOCAL:
        # The policy asks for nothing, but a workflow's own author may.
        return replace(options, consent=options.consent or Mode.UNSAFE_LOCAL.value)
    return options


def require_sandbox_if_enforced(runtime: Runtime) -> None:
    """For a server or a worker, which should fail as it starts, and not at its first command."""
    if runtime.settings.mode is Mode.ENFORCED:
        policies = runtime.policies
        if lack := lack_of_sandbox(policies.current(), Path(policies.root_for_new_work())):
            raise lack


def lack_of_sandbox(policy: Policy, workspace: Path) -> ConfigurationError | None:
    """Why enforced mode could not start there."""
    from melra.effects.sandbox.finding import Lack, find

    if policy.sandbox == "off" or not isinstance(found := find(workspace), Lack):
        return None
    message = f'enforced mode needs a sandbox, or "sandbox": "off" in the policy, and {found.why}'
    return ConfigurationError("sandbox_unavailable", f"{message}. Try: {found.fix}")
